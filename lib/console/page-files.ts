import { gunzipSync } from 'node:zlib';
import type { Exchange } from '../server/http/exchange.js';
import { HTML_TYPE, htmlPage } from '../server/http/html-page.js';
import loadBuiltPage from './built-page.cjs';

/** It replaces the app's own policy on this route. Images and sounds come only as data, in a tool's result. */
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

export const PRIVATE = {
  'cache-control': 'no-store',
  'content-security-policy': POLICY,
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

const TYPES = { script: 'text/javascript', style: 'text/css' };

/** Its links are only queries, which hold under any prefix. */
export function sendPage(exchange: Exchange, cookie?: string): PromiseLike<void> | void {
  const { hash } = loadBuiltPage();
  const markup = `<link rel="stylesheet" href="?part=style&amp;v=${hash}">
<script type="module" src="?part=script&amp;v=${hash}"></script>
<div id="root"></div>`;
  return exchange.send(200, htmlPage('MCP console', markup), {
    ...PRIVATE,
    ...HTML_TYPE,
    ...(cookie && { 'set-cookie': cookie }),
  });
}

export function sendFile(exchange: Exchange, part: keyof typeof TYPES): PromiseLike<void> | void {
  const zipped = Buffer.from(loadBuiltPage()[part], 'base64');
  const headers = {
    ...PRIVATE,
    'content-type': `${TYPES[part]}; charset=utf-8`,
    'cache-control': 'private, max-age=31536000, immutable',
  };
  return exchange.header('accept-encoding')?.includes('gzip')
    ? exchange.send(200, zipped, { ...headers, 'content-encoding': 'gzip' })
    : exchange.send(200, gunzipSync(zipped), headers);
}
