import type { Server } from '@modelcontextprotocol/sdk/server/index.js';
import type { ListToolsResult } from '@modelcontextprotocol/sdk/types.js';
import { INVALID_PARAMS } from '@modelcontextprotocol/server';
import { listedTool } from '../../protocol/tool-listing.js';
import { assertInternal } from '../../support/errors.js';
import type { JsonObject } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { ignore } from '../../support/waiting.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import type { Extra, ToolHandler, ToolHost } from './tool-handler.js';

const MAX_PAGES = 1000;

type Handler<Result = unknown> = (
  request: { method: string; params?: JsonObject },
  extra: Extra,
) => Promise<Result>;

/**
 * A low-level `Server` has one handler for all lists and one for all calls, so ours go around those. Its own tools
 * are known only by asking it, and keep their names.
 */
export function lowLevelHost(server: Server): ToolHost {
  // The SDK has no public way to read a handler.
  const handlers = (server as unknown as { _requestHandlers?: Map<string, Handler> })._requestHandlers;
  const isTable = typeof handlers?.get?.('initialize') === 'function';
  assertInternal(handlers && isTable, '@modelcontextprotocol/sdk', 'Server._requestHandlers');
  const ownList = (handlers.get('tools/list') ?? noTools) as Handler<ListToolsResult>;
  const ownCall = handlers.get('tools/call') ?? unknownTool;
  const added = new Map<unknown, { tool: ToolCallback; handler: ToolHandler }>();
  const announce = (): void => void server.sendToolListChanged().catch(ignore);

  if (!server.transport) server.registerCapabilities({ tools: { listChanged: true } });
  handlers.set('tools/list', async (request, extra) => {
    const page = await ownList(request, extra);
    if (page.nextCursor) return page;
    const isWhole = !request.params?.cursor;
    const taken = isWhole ? new Set(page.tools.map(({ name }) => name)) : await namesOf(ownList, extra);
    const free = [...added.values()].filter(({ tool }) => !taken.has(tool.name));
    return { ...page, tools: [...page.tools, ...free.map(({ tool }) => listedTool(tool, 'legacy'))] };
  });
  handlers.set('tools/call', async (request, extra) => {
    const ours = added.get(request.params?.name);
    if (!ours || (await namesOf(ownList, extra)).has(ours.tool.name)) return ownCall(request, extra);
    return ours.handler(request.params?.arguments, extra);
  });

  return {
    server,
    add(tool, handler) {
      if (added.has(tool.name)) throw new Error('it is attached already');
      added.set(tool.name, { tool, handler });
      announce();
      return () => {
        added.delete(tool.name);
        announce();
      };
    },
  };
}

async function namesOf(list: Handler<ListToolsResult>, extra: Extra): Promise<Set<string>> {
  const names = new Set<string>();
  let cursor: string | undefined;
  for (let pages = 0; pages === 0 || (cursor && pages < MAX_PAGES); pages++) {
    const page = await list({ method: 'tools/list', params: { cursor } }, extra);
    for (const { name } of page.tools) names.add(name);
    cursor = page.nextCursor;
  }
  return names;
}

const noTools: Handler = async () => ({ tools: [] });

const unknownTool: Handler = async ({ params }) => {
  throw Object.assign(new Error(`Tool ${quote(String(params?.name))} not found.`), { code: INVALID_PARAMS });
};
