import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';
import { noImportCycle } from './scripts/no-import-cycle.mjs';

/** The floors of lib/, from the bottom. Each may import those below it. */
const FLOORS = ['support', 'schema', 'call', 'tool'];

/** What each folder of lib/ may import, besides itself. `root` is the files of the module. */
const ARROWS = {
  ...Object.fromEntries(FLOORS.map((floor, index) => [floor, FLOORS.slice(0, index)])),
  resources: FLOORS,
  search: FLOORS,
  skills: [...FLOORS, 'resources'],
  registry: [...FLOORS, 'search'],
  tasks: FLOORS,
  method: [...FLOORS, 'resources'],
  routes: [...FLOORS, 'method'],
  discovery: [...FLOORS, 'resources', 'method', 'routes'],
  server: [...FLOORS, 'resources', 'search', 'skills', 'tasks'],
  client: [...FLOORS, 'resources'],
  bridges: [...FLOORS, 'search'],
  redis: [...FLOORS, 'server'],
  bullmq: [...FLOORS, 'tasks', 'redis'],
  console: [...FLOORS, 'registry', 'method', 'server', 'client'],
  cli: [...FLOORS, 'method', 'client', 'root'],
};

function importRule(folder, allowed, { file = '**', nestPaths = '^@nestjs/[\\w-]+/' } = {}) {
  const forbidden = [...Object.keys(ARROWS), 'testing'].filter(
    (other) => other !== folder && !allowed.includes(other),
  );
  const rootFiles = allowed.includes('root') ? 'index' : 'index|mcp-tools\\.|check-module';
  const patterns = [
    {
      regex: `^(\\.\\./)+((${forbidden.join('|')})/|${rootFiles})`,
      message: `lib/${folder} may import only: ${allowed.join(', ') || 'itself'}.`,
    },
    { regex: nestPaths, message: "Use Nest's public entry points." },
  ];
  if ([...FLOORS, 'search', 'bridges'].includes(folder))
    patterns.push({ group: ['@nestjs/*'], message: `lib/${folder} works without Nest.` });
  return { files: [`lib/${folder}/${file}`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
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
    plugins: { local: { rules: { 'no-import-cycle': noImportCycle } } },
    rules: {
      'local/no-import-cycle': 'error',
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-floating-promises': 'error',
      'max-lines': ['error', 400],
    },
  },
  {
    files: ['lib/{call,method,routes}/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: 'AssignmentExpression[left.type="MemberExpression"][right.type=/FunctionExpression$/]',
          message:
            'V8 puts a function that is written into a property in its old generation, where it keeps the whole call alive until a full collection. Give it a name first.',
        },
      ],
    },
  },
  {
    files: ['console-page/**'],
    languageOptions: { globals: globals.browser },
    rules: { 'max-lines': ['error', 220] },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  ...Object.entries(ARROWS).map(([folder, allowed]) => importRule(folder, allowed)),
  // Nest's metadata keys and its rules for paths have no public entry point, and a copy could go stale unseen.
  importRule('method', ARROWS.method, {
    file: 'nest-metadata.ts',
    nestPaths: '^@nestjs/(?!(common/constants|core/router/route-path-factory)\\.js$)[\\w-]+/',
  }),
];
