// Builds dist/esm and dist/cjs. The CommonJS half is compiled from a copy of lib/ under a CommonJS
// package.json, because `--module commonjs` would turn the scan's `import()` into `require()`.
import { execFile } from 'node:child_process';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { promisify } from 'node:util';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const compile = (...args) => promisify(execFile)(process.execPath, [tsc, ...args]);
const copy = '.tmp/cjs';
const commonJs = '{ "type": "commonjs" }\n';

for (const folder of ['dist', copy]) rmSync(folder, { recursive: true, force: true });
cpSync('lib', `${copy}/lib`, { recursive: true });
cpSync('tsconfig.json', `${copy}/tsconfig.json`);
writeFileSync(`${copy}/package.json`, commonJs);

try {
  await Promise.all([compile(), compile('--project', copy, '--outDir', 'dist/cjs', '--noCheck')]);
  writeFileSync('dist/cjs/package.json', commonJs);
} catch (error) {
  console.error(error.stdout || error);
  process.exitCode = 1;
}
