import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

/** What each folder of lib/ may import, besides itself. */
const ARROWS = {
  tool: [],
  wire: ['tool'],
  content: ['tool'],
  registry: ['tool'],
  method: ['tool', 'content'],
  discovery: ['tool', 'content', 'method'],
  server: ['tool', 'content', 'wire'],
  client: ['tool', 'wire'],
  bridges: ['tool'],
  redis: ['tool', 'server'],
};

function importRule(folder, allowed) {
  const forbidden = [...Object.keys(ARROWS), 'testing'].filter(
    (other) => other !== folder && !allowed.includes(other),
  );
  const patterns = [
    {
      regex: `^(\\.\\./)+((${forbidden.join('|')})/|index|mcp-tools\\.|check-module)`,
      message: `lib/${folder} may import only: ${allowed.join(', ') || 'itself'}.`,
    },
    { regex: '^@nestjs/[\\w-]+/', message: "Use Nest's public entry points." },
  ];
  if (['tool', 'bridges'].includes(folder))
    patterns.push({ group: ['@nestjs/*'], message: `lib/${folder} works without Nest.` });
  return { files: [`lib/${folder}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

export default [
  { ignores: ['**/dist/', '**/.tmp/', 'coverage/'] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['lib/**'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-floating-promises': 'error',
      'max-lines': ['error', 220],
    },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  ...Object.entries(ARROWS).map(([folder, allowed]) => importRule(folder, allowed)),
];
