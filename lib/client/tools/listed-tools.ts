import { isSpecType, type Tool, type ToolAnnotations } from '@modelcontextprotocol/client';
import { ToolError } from '../../call/tool.error.js';
import { forEachSchema } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject, type JsonObject, parseJson, toJson, withoutUndefined } from '../../support/json.js';
import { memoryOf } from '../../support/size.js';
import { usableIcons } from '../../tool/tool.options.js';
import { asConnectionError, ConnectionError } from '../connection/connection.error.js';

const MAX_PAGES = 1000;
const DEFAULT_MAX_LIST_BYTES = 64 * 1024 * 1024;
/** About what the app builds for a tool, however short its entry is. */
const MIN_TOOL_BYTES = 2048;

/** Which list is read, and how much memory it may take. */
interface ListKind {
  /** The member of a page that holds the entries. */
  readonly member: string;
  readonly maxBytes: number;
  readonly minEntryBytes: number;
  tooLarge(): Error;
}

export interface RemoteList {
  readonly entries: unknown[];
  /** How long the server says that the list is good for. */
  readonly ttlMs?: number;
}

/** What one entry counts for against `maxListBytes`. */
export function toolBytesOf(entry: unknown): number {
  return Math.max(memoryOf(entry), MIN_TOOL_BYTES);
}

export function toolList(maxBytes = DEFAULT_MAX_LIST_BYTES): ListKind {
  const tooLarge = (): Error => broken('tools', `takes more than the ${maxBytes} bytes of maxListBytes`);
  return { member: 'tools', maxBytes, minEntryBytes: MIN_TOOL_BYTES, tooLarge };
}

/** Reads every page of a list. Throws if the cursors would never end, or the list is too large. */
export async function readAllPages(
  readPage: (cursor?: string) => Promise<unknown>,
  { member, maxBytes, minEntryBytes, tooLarge }: ListKind,
): Promise<RemoteList> {
  const pages: unknown[][] = [];
  const seen = new Set<string>();
  let bytes = 0;
  let ttlMs: number | undefined;
  let cursor: string | undefined;
  for (;;) {
    const page = cursor === '' ? await pageAfterEmptyCursor(readPage, member, pages) : await readPage(cursor);
    const entries = isObject(page) && page[member];
    if (!isObject(page) || !Array.isArray(entries)) throw broken(member, `has no ${member} array`);
    pages.push(entries);
    if (typeof page.ttlMs === 'number' && page.ttlMs > 0) ttlMs = Math.min(ttlMs ?? Infinity, page.ttlMs);
    const next = page.nextCursor ?? undefined;
    cursor = next === undefined || (next === '' && seen.has('')) ? undefined : String(next);
    bytes += cursor?.length ?? 0;
    for (const entry of entries) {
      bytes += Math.max(memoryOf(entry), minEntryBytes);
      if (bytes > maxBytes) break;
    }
    if (bytes > maxBytes) throw tooLarge();
    if (cursor === undefined) break;
    if (seen.has(cursor)) throw broken(member, 'repeats a cursor, so it would never end');
    if (seen.add(cursor).size > MAX_PAGES)
      throw broken(member, `has a cursor still after ${MAX_PAGES} pages`);
  }
  return { entries: pages.flat(), ttlMs };
}

/**
 * An empty cursor is a valid one, but servers in some languages also write it for none. Those answer it with an error
 * or with the first page, and either ends the list.
 */
async function pageAfterEmptyCursor(
  readPage: (cursor: string) => Promise<unknown>,
  member: string,
  [firstPage = []]: unknown[][],
): Promise<unknown> {
  const end = { [member]: [] };
  const page = await readPage('').catch((error: unknown) => {
    const { kind, status } = asConnectionError(error instanceof ToolError ? error.cause : error);
    if (kind === 'answered' || status === 400 || status === 422 || status === 500) return end;
    throw error;
  });
  const [first] = isObject(page) && Array.isArray(page[member]) ? (page[member] as unknown[]) : [];
  const isRepeat = isNamed(first) && firstPage.some((entry) => isNamed(entry) && entry.name === first.name);
  return isRepeat || !isObject(page) || !page[member] ? end : page;
}

function broken(member: string, why: string): ConnectionError {
  return new ConnectionError('answered', `its ${member.slice(0, -1)} list ${why}`);
}

/** An entry of a remote's `tools/list` that has a name. Nothing else about it is known yet. */
export type ListEntry = JsonObject & { name: string; [IS_UNUSABLE]?: true };

/** Marks an entry of a list that we have made ourselves as no tool. Its `description` says why. */
export const IS_UNUSABLE = Symbol('an operation that cannot be a tool');

export function isNamed(entry: unknown): entry is ListEntry {
  return isObject(entry) && typeof entry.name === 'string' && entry.name.trim() !== '';
}

/** Turns a list entry into a valid `Tool`, repairing the mistakes that have one clear meaning. Throws otherwise. */
export function readListedTool(entry: ListEntry): Tool {
  if (entry[IS_UNUSABLE]) throw new Error(String(entry.description));
  const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  const tool = withoutUndefined({
    name: entry.name,
    title: text(entry.title),
    description: text(entry.description),
    icons: usableIcons(entry.icons),
    inputSchema: { type: 'object', ...readSchema(entry.inputSchema) },
    outputSchema: readSchema(entry.outputSchema),
    annotations: isObject(entry.annotations) ? readAnnotations(entry.annotations) : undefined,
    _meta: isObject(entry._meta) ? entry._meta : undefined,
  });
  if ([tool.inputSchema.type].flat().includes('object')) tool.inputSchema.type = 'object';
  if (isSpecType.Tool(tool)) return tool as Tool;
  throw new Error('its inputSchema does not describe an object.');
}

function readAnnotations(given: JsonObject): ToolAnnotations {
  return Object.fromEntries(
    Object.entries(given).filter(([key, value]) => isSpecType.ToolAnnotations({ [key]: value })),
  );
}

function readSchema(given: unknown): JsonSchema | undefined {
  if (given === undefined || given === null) return undefined;
  const schema = typeof given === 'string' ? parseJson(given) : toJson(given);
  if (!isObject(schema)) throw new Error('one of its schemas is not an object.');
  forEachSchema(schema, modernize);
  return schema;
}

/** Rewrites the forms that older drafts and generators in other languages use, which validation would refuse. */
function modernize(node: JsonSchema): void {
  for (const keyword in node) {
    if (node[keyword] === null && keyword !== 'const' && keyword !== 'default') delete node[keyword];
  }
  if (node.type === undefined) delete node.nullable;
  if (typeof node.required === 'boolean') delete node.required;
  if (Array.isArray(node.properties) && node.properties.length === 0) node.properties = {};
  if (isObject(node.properties)) {
    for (const [name, value] of Object.entries(node.properties)) {
      if (typeof value === 'boolean') node.properties[name] = value ? {} : { not: {} };
    }
  }
  for (const [exclusive, bound] of [
    ['exclusiveMinimum', 'minimum'],
    ['exclusiveMaximum', 'maximum'],
  ] as const) {
    if (node[exclusive] === true && node[bound] !== undefined) node[exclusive] = node[bound];
    else if (typeof node[exclusive] === 'boolean') delete node[exclusive];
  }
}
