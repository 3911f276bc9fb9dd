/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds, since `import()` fails in an app's Jest tests unless Node gets a flag.
import type * as Undici from 'undici';

/** Loads what only a call to an HTTP server needs. */
function loadHttpPackages(): Pick<typeof Undici, 'request'> {
  // The first undici to load sets the dispatcher of the whole process. This loads Node's own, which has to stay that one.
  new Headers();
  return require('undici');
}

export = loadHttpPackages;
