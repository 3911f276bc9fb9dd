// Builds dist/esm and dist/cjs: TypeScript compiles lib/ once, and the result is bundled for each format.
// It does not check types. `npm run typecheck` does.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { buildConsole } from './build-console.mjs';
import { bundle } from './bundle.mjs';

const compiled = resolve('.tmp/compiled');

// `npm ci` and `npm test` both build, and the second has nothing to do.
const stampFile = '.tmp/compiled/stamp';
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
  'scripts/bundle.mjs',
  ...sources.sort(),
].filter(existsSync);
const stamp = inputs
  .reduce((hash, file) => hash.update(file).update(readFileSync(file)), createHash('sha256'))
  .digest('hex');
if (['dist/esm', 'dist/cjs', stampFile].every(existsSync) && readFileSync(stampFile, 'utf8') === stamp)
  process.exit();

for (const folder of ['dist', compiled]) rmSync(folder, { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript7/bin/tsc', '--noCheck', '--outDir', compiled], {
  stdio: 'inherit',
});
for (const format of ['esm', 'cjs']) {
  // The types and the `.cjs` files keep their places.
  cpSync(compiled, `dist/${format}`, { recursive: true, filter: (file) => !file.endsWith('.js') });
  await bundle(compiled, format);
}
await buildConsole();
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
writeFileSync(stampFile, stamp);
