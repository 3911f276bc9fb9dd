import type { ServerResponse } from 'node:http';

function unchanged(this: ServerResponse): ServerResponse {
  return this;
}

const SEALED = Object.fromEntries(
  ['setHeader', 'appendHeader', 'removeHeader', 'writeHead', 'write', 'end'].map((name) => [name, unchanged]),
);

/**
 * A route's interceptors and filters still run once our response has begun, and expect it not to have. A header that
 * they set would throw, and their answer to that would cut a stream or crash the process. So nothing more gets through.
 */
export function sealResponse(response: ServerResponse): void {
  if (!response.headersSent) return;
  Object.assign(response, SEALED);
  // Nest destroys an open response after an error.
  if (!response.writableEnded) response.destroy = unchanged;
}
