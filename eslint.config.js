import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';
import { noImportCycle } from './scripts/no-import-cycle.mjs';

/** The floors of lib/, from the bottom. Each may import those below it. */
const FLOORS = ['support', 'schema', 'call', 'tool'];

/** The core, and what each of its folders may import besides itself. None may import a feature. */
const CORE = {
  ...Object.fromEntries(FLOORS.map((floor, index) => [floor, FLOORS.slice(0, index)])),
  protocol: FLOORS,
  registry: FLOORS,
  nest: FLOORS,
  server: [...FLOORS, 'protocol', 'nest'],
  client: [...FLOORS, 'protocol'],
};

/** What stands on the core, and what it may import besides that. `root` is the files of the module. */
const OUTER = {
  features: ['redis'],
  bridges: ['features'],
  redis: [],
  console: ['features'],
  cli: ['features', 'root'],
  testing: ['features'],
};

const FEATURES = readdirSync(new URL('lib/features', import.meta.url)).filter((name) => !name.includes('.'));

function importRule(folder, allowed, { file = '**', nestPaths = '^@nestjs/[\\w-]+/', more = [] } = {}) {
  const forbidden = Object.keys({ ...CORE, ...OUTER }).filter(
    (other) => other !== folder && !allowed.includes(other),
  );
  const rootFiles = allowed.includes('root') ? 'index' : 'index|mcp-tools\\.|check-module';
  const patterns = [
    {
      regex: `^(\\.\\./)+((${forbidden.join('|')})/|${rootFiles})`,
      message: `lib/${folder} may import only: ${allowed.join(', ') || 'itself'}.`,
    },
    { regex: nestPaths, message: "Use Nest's public entry points." },
    ...more,
  ];
  if ([...FLOORS, 'protocol', 'bridges'].includes(folder))
    patterns.push({ group: ['@nestjs/*'], message: `lib/${folder} works without Nest.` });
  return { files: [`lib/${folder}/${file}`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

/** Features do not know each other. Only `content` is there for the others to add to. */
function featureRule(name) {
  const others = FEATURES.filter((other) => other !== name && other !== 'content');
  const more = [
    {
      regex: `^(\\.\\./)+(${others.join('|')})/`,
      message: 'A feature may import only the core and content.',
    },
  ];
  return importRule('features', [...Object.keys(CORE), ...OUTER.features], { file: `${name}/**`, more });
}

const NO_LATE_FEATURE = {
  selector: ':matches(ImportExpression, TSImportType) Literal[value=/\\/features\\//]',
  message: 'The core may not load a feature, not even late. List it in mcp-tools.features.ts.',
};

const NO_FUNCTION_IN_PROPERTY = {
  selector: 'AssignmentExpression[left.type="MemberExpression"][right.type=/FunctionExpression$/]',
  message:
    'V8 puts a function that is written into a property in its old generation, where it keeps the whole call alive until a full collection. Give it a name first.',
};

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
  { files: [`lib/{${Object.keys(CORE)}}/**`], rules: { 'no-restricted-syntax': ['error', NO_LATE_FEATURE] } },
  {
    files: ['lib/{call,nest/pipeline,features/routes}/**'],
    rules: { 'no-restricted-syntax': ['error', NO_LATE_FEATURE, NO_FUNCTION_IN_PROPERTY] },
  },
  {
    files: ['console-page/**'],
    languageOptions: { globals: globals.browser },
    rules: { 'max-lines': ['error', 220] },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  ...Object.entries(CORE).map(([folder, allowed]) => importRule(folder, allowed)),
  ...Object.entries(OUTER).map(([folder, allowed]) => importRule(folder, [...Object.keys(CORE), ...allowed])),
  ...FEATURES.map(featureRule),
  // Nest's metadata keys and its rules for paths have no public entry point, and a copy could go stale unseen.
  importRule('nest', CORE.nest, {
    file: 'nest-metadata.ts',
    nestPaths: '^@nestjs/(?!(common/constants|core/router/route-path-factory)\\.js$)[\\w-]+/',
  }),
];
