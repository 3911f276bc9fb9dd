// Compiles every TypeScript example of the docs against the built package, and checks the pages' fences and links.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import ts from 'typescript';
import { brokenFences, brokenLinks, readPage } from './page.js';

const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs', { recursive: true })
    .sort()
    .flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];
/** An example leaves these imports out. */
const IMPLIED = {
  'nestjs-mcp-tools': [...readFileSync('lib/index.ts', 'utf8').matchAll(/\{([^}]*)\}/g)]
    .flatMap(([, names]) => names.match(/\w+/g))
    .filter((name) => name !== 'type'),
  '@nestjs/common': [
    'CanActivate',
    'Controller',
    'ExecutionContext',
    'Get',
    'Header',
    'Injectable',
    'Module',
    'UseGuards',
  ],

  '@nestjs/throttler': ['SkipThrottle'],
  zod: ['z'],
};

function withImports(code) {
  const missing = (name) => !new RegExp(`import (type )?\\{[^}]*\\b${name}\\b`).test(code);
  return (
    code +
    Object.entries(IMPLIED)
      .map(([from, names]) => `import { ${names.filter(missing)} } from '${from}';\n`)
      .join('')
  );
}

/** An example that is a file of the package itself is compiled against the build's own files. */
function asPartOfLib(code) {
  const [, file] = /^\/\/ lib\/(\S+)\n/.exec(code) ?? [];
  return file && code.replaceAll("from '.", `from '../../dist/esm/${dirname(file)}/.`);
}

mkdirSync('.tmp', { recursive: true });
const folder = mkdtempSync('.tmp/examples-');
const examples = [];
const problems = [];
for (const path of PAGES) {
  const page = readPage(path);
  problems.push(...brokenFences(page), ...brokenLinks(page));
  for (const [index, { text }] of page.blocks.filter(({ lang }) => lang === 'ts').entries()) {
    const code = `${text}\n`;
    // An example that starts with a file's name is that whole file, and others may import it.
    const [, file] = /^\/\/ src\/(\S+)\n/.exec(code) ?? [];
    const isFirst = file && !existsSync(join(folder, file));
    examples.push(join(folder, isFirst ? file : `${basename(path, '.md')}-${index + 1}.ts`));
    writeFileSync(examples.at(-1), file ? code : (asPartOfLib(code) ?? withImports(code)));
  }
}

const settings = {
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  experimentalDecorators: true,
  target: 'es2023',
  module: 'nodenext',
  types: ['node'],
};
const program = ts.createProgram(
  [...examples, 'test/docs/surroundings.d.ts', 'test/docs/type-promises.ts'],
  ts.convertCompilerOptionsFromJson(settings, '.').options,
);
const host = ts.createCompilerHost({});
problems.push(
  ...ts.getPreEmitDiagnostics(program).map((diagnostic) => ts.formatDiagnostic(diagnostic, host)),
);

rmSync(folder, { recursive: true });

console.log(problems.join('\n') || `${examples.length} examples compile, and the fences and links hold.`);
process.exitCode = problems.length > 0 || examples.length === 0 ? 1 : 0;
