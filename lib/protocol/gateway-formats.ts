import type { ContentBlock } from '@modelcontextprotocol/server';
import { isObject, type JsonObject } from '../support/json.js';

// What a gateway writes into the messages that it passes on: URIs that lead back through it, and its mark.

/** Where a tool's `_meta` names its page, besides `ui.resourceUri`: the older key of MCP Apps, and that of ChatGPT. */
const PAGE_KEYS = ['ui/resourceUri', 'openai/outputTemplate'];
/** A client opens these by itself, and not through the server. */
const SELF_CONTAINED = /^(https?|data):/i;

/**
 * A remote's URI or URI template as a gateway serves it: `remote://<server>/<uri>`. A page keeps the scheme `ui`, which
 * hosts insist on. Clients store these, so the form must not change.
 */
export function gatewayUri(server: string, uri: string): string {
  return prefixOf(server, uri) + uri;
}

/** The server's own URI, or `undefined` for one that `gatewayUri` does not give for that server. */
export function ownUri(server: string, uri: string): string | undefined {
  const own = uri.slice(prefixOf(server, uri).length);
  return own !== '' && gatewayUri(server, own) === uri ? own : undefined;
}

export function withGatewayUri<Item extends { uri: string }>(server: string, item: Item): Item {
  return { ...item, uri: gatewayUri(server, item.uri) };
}

/** A block whose link, or whose embedded resource, can be read through the gateway. */
export function blockThroughGateway(server: string, block: ContentBlock): ContentBlock {
  if (block.type === 'resource_link' && !SELF_CONTAINED.test(block.uri)) return withGatewayUri(server, block);
  if (block.type === 'resource' && !SELF_CONTAINED.test(block.resource.uri))
    return { ...block, resource: withGatewayUri(server, block.resource) };
  return block;
}

/** The `_meta` of a tool or a result, whose page can be read through the gateway. */
export function metaThroughGateway(server: string, meta: JsonObject): JsonObject {
  const rewritten = (holder: JsonObject, keys: string[]): JsonObject => {
    const copy = { ...holder };
    for (const key of keys) if (typeof copy[key] === 'string') copy[key] = gatewayUri(server, copy[key]);
    return copy;
  };
  return {
    ...rewritten(meta, PAGE_KEYS),
    ...(isObject(meta.ui) && { ui: rewritten(meta.ui, ['resourceUri']) }),
  };
}

function prefixOf(server: string, uri: string): string {
  return `${uri.startsWith('ui://') ? 'ui' : 'remote'}://${encodeURIComponent(server)}/`;
}

/** The `_meta` key of a listed tool or a call that names the gateways which it has passed. */
export const VIA = 'nestjs-mcp-tools/via';
export const MARK_LENGTH = 16;
/** More than any real chain has. It also ends a loop whose gateways keep changing their marks. */
export const MAX_HOPS = 16;

/** A `_meta` less its marks, which change with a gateway's address. An entry that holds anything else stays. */
export function withoutMarks(meta: Record<string, unknown>): Record<string, unknown> {
  const { [VIA]: given, ...rest } = meta;
  const marks = marksIn(meta).filter((mark) => /^[\w-]+$/.test(mark));
  return Array.isArray(given) && given.length === marks.length ? rest : meta;
}

/** Anyone can write this entry, so only what looks like marks is read, and only so many. */
export function marksIn(meta: unknown): string[] {
  const given = (meta as Record<string, unknown> | null | undefined)?.[VIA];
  if (!Array.isArray(given)) return [];
  return given
    .slice(0, MAX_HOPS)
    .filter((mark): mark is string => typeof mark === 'string' && mark.length === MARK_LENGTH);
}
