/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds, since `import()` fails in an app's Jest tests unless Node gets a flag.
import type MiniSearch from 'minisearch';

/** Loads what only a search needs. */
function loadSearchPackages(): { MiniSearch: typeof MiniSearch; stem: (word: string) => string } {
  return { MiniSearch: require('minisearch'), stem: require('porter2').stem };
}

export = loadSearchPackages;
