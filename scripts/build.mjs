// Builds dist/esm and dist/cjs. The CommonJS half is compiled from a copy of lib/ under a CommonJS
// package.json, because `--module commonjs` would turn the scan's `import()` into `require()`.
// It does not check types, which takes longer than all the rest. `npm run typecheck` does.
import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { buildConsole } from './build-console.mjs';
import { createCompiler } from './compiler.mjs';

const copy = '.tmp/cjs';
const commonJs = '{ "type": "commonjs" }\n';

// `npm ci` and `npm test` both build, and the second has nothing to do.
const stampFile = '.tmp/cjs/stamp';
const sources = ['lib', 'console-page'].flatMap((folder) =>
  readdirSync(folder, { recursive: true }).flatMap((name) =>
    /\.\w+$/.test(name) ? `${folder}/${name}` : [],
  ),
);
const inputs = [
  'package-lock.json',
  'tsconfig.json',
  'scripts/build.mjs',
  'scripts/build-console.mjs',
  'scripts/compiler.mjs',
  ...sources.sort(),
].filter(existsSync);
const stamp = inputs
  .reduce((hash, file) => hash.update(file).update(readFileSync(file)), createHash('sha256'))
  .digest('hex');
if (['dist/esm', 'dist/cjs', stampFile].every(existsSync) && readFileSync(stampFile, 'utf8') === stamp)
  process.exit();

for (const folder of ['dist', copy]) rmSync(folder, { recursive: true, force: true });
cpSync('lib', `${copy}/lib`, { recursive: true });
// The command is an ES module, which can load either kind of app.
rmSync(`${copy}/lib/cli`, { recursive: true });
cpSync('tsconfig.json', `${copy}/tsconfig.json`);
writeFileSync(`${copy}/package.json`, commonJs);

/** Only some apps call the synchronous functions of these folders, which an ES module has no way to load late. */
const LOADED_ON_USE = /^var (\w+) = (require\("\.\/(?:features\/host-config|bridges\/model)\/.*"\));$/gm;

/** Makes the main entry point load them when such an export is read. The getters stay as Node's ESM loader knows them. */
function requireExportsOnUse() {
  const code = readFileSync('dist/cjs/index.js', 'utf8');
  const late = code.replace(LOADED_ON_USE, 'var $1 = new Proxy({}, { get: (_, name) => $2[name] });');
  writeFileSync('dist/cjs/index.js', late);
}

/** Jest runs `import()` only under a flag, so the CommonJS build loads its own files with `require`. */
function requireLateLoads() {
  for (const name of readdirSync('dist/cjs', { recursive: true }).filter((name) => name.endsWith('.js'))) {
    const code = readFileSync(`dist/cjs/${name}`, 'utf8');
    const late = code.replace(/\bimport\(('\.[^']+')\)/g, 'Promise.resolve().then(() => require($1))');
    if (late !== code) writeFileSync(`dist/cjs/${name}`, late);
  }
}

const tsc = createCompiler(createRequire(import.meta.url)('typescript'));
const errors = tsc('.', '--noCheck') || tsc(copy, '--noCheck', '--outDir', resolve('dist/cjs'));
if (errors) {
  console.error(errors);
  process.exit(1);
}
requireLateLoads();
requireExportsOnUse();
await buildConsole();
writeFileSync('dist/cjs/package.json', commonJs);
writeFileSync(stampFile, stamp);
