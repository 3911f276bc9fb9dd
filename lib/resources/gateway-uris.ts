import type { ContentBlock } from '@modelcontextprotocol/server';
import { isObject, type JsonObject } from '../support/json.js';

/** Where a tool's `_meta` names its page, besides `ui.resourceUri`: the older key of MCP Apps, and that of ChatGPT. */
const PAGE_KEYS = ['ui/resourceUri', 'openai/outputTemplate'];
/** A client opens these by itself, and not through the server. */
const SELF_CONTAINED = /^(https?|data):/i;

/**
 * A remote's URI or URI template as a gateway serves it: `remote://<server>/<uri>`. A page keeps the scheme `ui`, which
 * hosts insist on. Clients store these, so the form must not change.
 */
export function gatewayUri(server: string, uri: string): string {
  return prefixOf(server, uri.startsWith('ui://') ? 'ui' : 'remote') + uri;
}

/** The server's own URI, or `undefined` for one that `gatewayUri` does not give for that server. */
export function ownUri(server: string, uri: string): string | undefined {
  const own = uri.slice(prefixOf(server, uri.startsWith('ui://') ? 'ui' : 'remote').length);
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

function prefixOf(server: string, scheme: string): string {
  return `${scheme}://${encodeURIComponent(server)}/`;
}
