/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds, so that the page is loaded when it is first asked for, and a bundler takes it along.

interface BuiltPage {
  readonly hash: string;
  /** Gzipped, in base64. */
  readonly script: string;
  readonly style: string;
}

function loadBuiltPage(): BuiltPage {
  return require('../../console-page.json');
}

export = loadBuiltPage;
