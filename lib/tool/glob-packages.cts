/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds, since tools are filtered synchronously and cannot wait for `import()`.
import type picomatch from 'picomatch';

let loaded: typeof picomatch | undefined;

/** Loads what only `include` and `exclude` need. */
function loadPicomatch(): typeof picomatch {
  return (loaded ??= require('picomatch') as typeof picomatch);
}

export = loadPicomatch;
