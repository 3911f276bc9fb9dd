/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds, so that each package is loaded on first use, and without waiting.
import type JsTokens from 'js-tokens';
import type * as Tinyglobby from 'tinyglobby';

let jsTokens: typeof JsTokens | undefined;

/** The tokens of JavaScript or TypeScript source, without comments and white space. A string keeps its quotes. */
function* tokensOf(source: string): Generator<string> {
  jsTokens ??= require('js-tokens') as typeof JsTokens;
  for (const { type, value } of jsTokens(source))
    if (!/Comment|WhiteSpace|LineTerminator/.test(type)) yield value;
}

function loadTinyglobby(): typeof Tinyglobby {
  return require('tinyglobby');
}

export = { tokensOf, loadTinyglobby };
