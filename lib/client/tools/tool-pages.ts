import { memoryOf } from '../../support/json-weight.js';
import { isObject } from '../../support/json.js';
import { ConnectionError } from '../connection.error.js';

const MAX_PAGES = 1000;
const DEFAULT_MAX_LIST_BYTES = 64 * 1024 * 1024;
/** About what the app builds for a tool, however short its entry is. */
const MIN_TOOL_BYTES = 2048;

export interface ToolList {
  readonly entries: unknown[];
  /** How long the server says that the list is good for. */
  readonly ttlMs?: number;
}

/** Reads every page of a tool list. Throws if the cursors would never end, or the list takes more than `maxBytes`. */
export async function readAllPages(
  readPage: (cursor?: string) => Promise<unknown>,
  maxBytes = DEFAULT_MAX_LIST_BYTES,
): Promise<ToolList> {
  const pages: unknown[][] = [];
  const seen = new Set<string>();
  let bytes = 0;
  let ttlMs: number | undefined;
  let cursor: string | undefined;
  do {
    const page = await readPage(cursor);
    if (!isObject(page) || !Array.isArray(page.tools)) throw broken('has no tools array');
    pages.push(page.tools);
    if (typeof page.ttlMs === 'number' && page.ttlMs > 0) ttlMs = Math.min(ttlMs ?? Infinity, page.ttlMs);
    cursor = String(page.nextCursor ?? '');
    bytes += cursor.length;
    for (const entry of page.tools) {
      bytes += Math.max(memoryOf(entry), MIN_TOOL_BYTES);
      if (bytes > maxBytes) break;
    }
    if (bytes > maxBytes) throw broken(`takes more than the ${maxBytes} bytes of maxListBytes`);
    if (seen.has(cursor)) throw broken('repeats a cursor, so it would never end');
    if (seen.add(cursor).size > MAX_PAGES) throw broken(`has a cursor still after ${MAX_PAGES} pages`);
  } while (cursor);
  return { entries: pages.flat(), ttlMs };
}

function broken(why: string): ConnectionError {
  return new ConnectionError('answered', `its tool list ${why}`);
}
