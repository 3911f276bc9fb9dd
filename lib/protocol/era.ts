import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  PROTOCOL_VERSION_META_KEY,
} from '@modelcontextprotocol/server';
import type { Arrival } from '../call/call-events.js';
import { isObject, type JsonObject } from '../support/json.js';

/**
 * The two generations of the protocol. `legacy` is every revision up to 2025-11-25, where a client opens a session with
 * `initialize`. `modern` is 2026-07-28, which has no sessions: each request describes its client in `_meta`.
 */
export type Era = 'legacy' | 'modern';

export const MODERN_VERSION = '2026-07-28';

/** The keys of `_meta` in which a modern request describes its client. The SDK calls them the envelope. */
export const ENVELOPE_KEYS: readonly string[] = [
  PROTOCOL_VERSION_META_KEY,
  CLIENT_INFO_META_KEY,
  CLIENT_CAPABILITIES_META_KEY,
];

/** The name and version that a 2026 client puts in the `_meta` of each request. */
export function clientIn(meta: unknown): Arrival['client'] {
  const info = isObject(meta) ? meta[CLIENT_INFO_META_KEY] : undefined;
  const { name, version } = isObject(info) ? info : ({} as JsonObject);
  return typeof name === 'string' && typeof version === 'string' ? { name, version } : undefined;
}
