import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { assertInternal } from '../../support/internals.js';

interface Vitest {
  importActual(path: string): Promise<unknown>;
}

/** Loads a file as the app's own imports do. Any other way yields a second copy of its classes. */
export async function loadFile(file: string): Promise<unknown> {
  const { __vitest_mocker__: mocker } = globalThis as {
    __vitest_mocker__?: { importActual(path: string, importer: string): Promise<unknown> };
  };
  const vitest = (globalThis as { vi?: Vitest }).vi;
  if (vitest) return vitest.importActual(file);
  if (mocker || '__vitest_worker__' in globalThis) {
    const part = "__vitest_mocker__.importActual (unless Vitest's globals option is on)";
    assertInternal(typeof mocker?.importActual === 'function', 'vitest', part);
    return mocker.importActual(file, file);
  }
  if (!isEsModule(file)) return createRequire(file)(file);
  return import(/* webpackIgnore: true */ /* @vite-ignore */ pathToFileURL(file).href);
}

function isEsModule(file: string): boolean {
  if (/\.[cm][jt]s$/.test(file)) return /\.m[jt]s$/.test(file);
  for (let folder = dirname(file); ; folder = dirname(folder)) {
    const manifest = join(folder, 'package.json');
    if (existsSync(manifest)) return /"type"\s*:\s*"module"/.test(readFileSync(manifest, 'utf8'));
    if (folder === dirname(folder)) return false;
  }
}
