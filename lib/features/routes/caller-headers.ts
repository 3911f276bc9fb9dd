import type { IncomingHttpHeaders } from 'node:http';
import { isObject } from '../../support/json.js';

/** They describe the MCP message, its response or its connection, and would be false of the route's request. */
const OF_THE_MESSAGE =
  /^(:|mcp-|content-|if-|(accept|accept-encoding|connection|digest|expect|keep-alive|last-event-id|range|te|trailer|transfer-encoding|upgrade|x-http-method|x-http-method-override|x-method-override)$)/i;

/** The headers with which a caller's request enters a route. */
export function headersOf(request: unknown): IncomingHttpHeaders {
  const given = isObject(request) && isObject(request.headers) ? request.headers : {};
  const headers: IncomingHttpHeaders = { host: String(given[':authority'] ?? 'localhost') };
  for (const key in given) {
    const value = given[key];
    if (value === undefined || value === null || OF_THE_MESSAGE.test(key)) continue;
    headers[key.toLowerCase()] = Array.isArray(value) ? value.map(String) : String(value);
  }
  headers.accept = 'application/json, */*;q=0.8';
  return headers;
}
