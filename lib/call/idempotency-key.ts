import { hash } from 'node:crypto';
import type { JsonObject } from '../support/json.js';
import { withValues } from './requests.js';

export const IDEMPOTENCY_KEY = 'idempotency-key';

interface Request {
  readonly headers?: JsonObject;
  readonly raw?: Request;
  get?(name: string): unknown;
}

/** How often each tool has been called for a request. By its headers, which callers also pass on alone. */
const callCounts = new WeakMap<object, Map<string, number>>();

export function hasIdempotencyKey(request: Request | undefined): request is Request {
  return request?.headers !== undefined && keyNameIn(request.headers) !== undefined;
}

/**
 * The request for one of the calls that are made for it. With the same key, the second call would pass for a retry of
 * the first. A retried request makes its calls in the same order, and so gives each the key that it had before.
 */
export function withKeyForCall(request: Request, tool: string): object {
  const headers = request.headers as JsonObject;
  const counted = request.raw?.headers ?? headers;
  const counts = callCounts.get(counted) ?? new Map<string, number>();
  const position = counts.get(tool) ?? 0;
  callCounts.set(counted, counts.set(tool, position + 1));
  const hex = hash('sha256', JSON.stringify([headers[keyNameIn(headers) as string], tool, position]));
  // In the form of a UUID of version 4, since many routes take no other.
  return withKey(request, hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5'));
}

/** Without `key`, the request has none. */
export function withKey(request: Request, key?: string): object {
  const headers = { ...request.headers };
  delete headers[keyNameIn(headers) ?? IDEMPOTENCY_KEY];
  if (key) headers[IDEMPOTENCY_KEY] = key;
  const get = (name: string): unknown => (name.toLowerCase() === IDEMPOTENCY_KEY ? key : request.get?.(name));
  return withValues(request, {
    headers,
    ...(request.raw && { raw: withValues(request.raw, { headers }) }),
    ...(request.get && { get, header: get }),
  });
}

/** Node gives names in lower case, and headers that are written by hand may have the usual one. */
function keyNameIn(headers: JsonObject | null): string | undefined {
  if (headers?.[IDEMPOTENCY_KEY] !== undefined) return IDEMPOTENCY_KEY;
  return headers?.['Idempotency-Key'] === undefined ? undefined : 'Idempotency-Key';
}
