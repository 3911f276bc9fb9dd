import type { Server } from '@modelcontextprotocol/sdk/server/index.js';
import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type {
  CallToolResult,
  ListToolsResult,
  ServerNotification,
  ServerRequest,
} from '@modelcontextprotocol/sdk/types.js';
import { INVALID_PARAMS } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { perform, withVisibility } from '../../call/call-chain.js';
import type { InternalCallOptions } from '../../call/call-options.js';
import type { Caller } from '../../call/call.types.js';
import { callerIn, requestForCall } from '../../call/caller.js';
import { ThinnedProgress } from '../../call/thinned-progress.js';
import { ToolError } from '../../call/tool.error.js';
import { listedTool, sentResult } from '../../protocol/tool-listing.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { assertInternal, messageOf } from '../../support/errors.js';
import { isObject, type JsonObject, toJson } from '../../support/json.js';
import { STDERR_LOG } from '../../support/kept-log.js';
import { quote } from '../../support/text.js';
import { ignore, MAX_DELAY_MS } from '../../support/waiting.js';
import { errorResult } from '../../tool/content-blocks.js';
import { bindTool } from '../../tool/tool-callback.js';
import { followProvider, type ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { filterShape, matcher, optionsCheck, type ToolFilter } from '../../tool/tool-filter.js';
import type { ToolCallback } from '../../tool/tool.types.js';

const MAX_PAGES = 1000;

/** Which tools to attach, and who calls them. By default that is the MCP request's headers and token. */
export interface AttachToolsOptions extends ToolFilter, Caller {
  /**
   * Refuses a call to a tool that `server.visible` or `server.visibilityGuards` hides from its caller. With
   * `false`, the guards still run. Default: `true`.
   */
  asCaller?: boolean;
}

const checkBridgeOptions = optionsCheck('attachTools', { ...filterShape, asCaller: z.boolean() });

/** By shape, since the SDK's ESM and CommonJS types are not the same class to TypeScript. */
type V1Server = { registerTool(...args: never[]): unknown } | { sendToolListChanged(): unknown };

type Extra = RequestHandlerExtra<ServerRequest, ServerNotification>;

type ToolHandler = (args: unknown, extra: Extra) => Promise<CallToolResult>;

/** A server of SDK v1 that tools can be added to. */
interface ToolHost {
  readonly server: Server;
  /** Returns the undo. */
  add(tool: ToolCallback, handler: ToolHandler): () => void;
}

type Handler<Result = unknown> = (
  request: { method: string; params?: JsonObject },
  extra: Extra,
) => Promise<Result>;

/**
 * Adds a provider's exposed tools to an `McpServer` or a `Server` of `@modelcontextprotocol/sdk`, and follows
 * its changes until the server closes. Call it before `connect`, and on a `Server` after setting the handlers
 * for `tools/list` and `tools/call`. Returns a function that removes the tools.
 *
 * If the server has a tool of the same name, that is an error on an `McpServer`. On a `Server`, its own tool
 * wins, and its list is read at each call to find that out.
 */
export function attachTools(
  server: V1Server,
  provider: ToolCallbackProvider,
  options: AttachToolsOptions = {},
): () => void {
  checkBridgeOptions(options);
  const { source, tags, include, exclude, ...caller } = options;
  const isWanted = matcher({ source, tags, include, exclude });
  const host = hostOf(server);
  const attached = new Map<ToolCallback, () => void>();
  const show = (tools: readonly ToolCallback[], onError: (error: Error) => void): void => {
    const wanted = new Set(tools.filter((tool) => tool.expose && isWanted(tool)));
    for (const [tool, remove] of attached) if (!wanted.has(tool) && attached.delete(tool)) remove();
    for (const tool of wanted) {
      try {
        if (!attached.has(tool)) attached.set(tool, host.add(tool, toolHandler(host.server, tool, caller)));
      } catch (cause) {
        const message = `attachTools: "${tool.name}" cannot be added: ${messageOf(cause)}. Rename it, or filter it out.`;
        onError(new Error(message, { cause }));
      }
    }
  };
  const warn = ({ message }: Error): void => STDERR_LOG.warn(message);

  show(provider.getToolCallbacks(), (error) => {
    show([], warn);
    throw error;
  });

  const following = followProvider(provider, STDERR_LOG, (tools) => show(tools, warn));
  const { onclose } = host.server;
  host.server.onclose = () => {
    following?.unsubscribe();
    onclose?.();
  };
  return () => {
    following?.unsubscribe();
    show([], warn);
  };
}

function hostOf(server: unknown): ToolHost {
  if (isObject(server) && 'registerTool' in server) return mcpServerHost(server as unknown as McpServer);
  if (isObject(server) && 'sendToolListChanged' in server) return lowLevelHost(server as unknown as Server);
  throw new TypeError(
    'attachTools takes an McpServer or a Server of @modelcontextprotocol/sdk, and then the tools.',
  );
}

/** Runs a tool for a request to a server of SDK v1. */
function toolHandler(
  server: Server,
  tool: ToolCallback,
  caller: Caller & { asCaller?: boolean },
): ToolHandler {
  const served = bindTool(tool, 'served');
  const binding = caller.asCaller === false ? served : withVisibility(served);
  return (args, extra) => {
    const { signal, requestId, requestInfo, authInfo, _meta: { progressToken } = {} } = extra;
    const request = caller.request ?? (requestInfo && { headers: requestInfo.headers, auth: authInfo });
    const thinned = new ThinnedProgress((progress) => {
      if (progressToken === undefined) return;
      extra
        .sendNotification({ method: 'notifications/progress', params: { ...progress, progressToken } })
        .catch(ignore);
    });
    const options: InternalCallOptions = {
      isForClient: true,
      isParsedElsewhere: true,
      request: request && requestForCall(request),
      auth: callerIn(caller).auth ?? authInfo,
      skipGuards: caller.skipGuards,
      signal,
      onProgress: thinned.report,
      onElicit: (question, asking) =>
        server
          .elicitInput(question as never, { ...asking, relatedRequestId: requestId, timeout: MAX_DELAY_MS })
          .catch((cause: unknown) => {
            throw new ToolError(`Tool "${tool.name}" has to ask the user, and the client gave no answer.`, {
              cause,
            });
          }) as never,
    };
    return perform(binding, args, options)
      .finally(thinned.flush)
      .then(
        (result) => sentResult(result, tool, 'legacy'),
        (error: ToolError) => errorResult(error, Boolean(tool.outputSchema)),
      ) as never;
  };
}

/** An `McpServer` keeps a table of tools, which ours join. */
function mcpServerHost(target: McpServer): ToolHost {
  // Without the override, every tool would be listed as taking any object.
  const { title } = z.toJSONSchema(zodListingAs({ title: 'probe' }));
  assertInternal(title === 'probe', 'zod', '_zod.toJSONSchema');
  // The SDK declares the tools capability when the first tool is registered, and cannot once it is connected.
  if (!target.isConnected()) target.registerTool('nestjs-mcp-tools', {}, () => ({ content: [] })).remove();
  return {
    server: target.server,
    add(tool, handler) {
      const { name, inputSchema, outputSchema, ...fields } = listedTool(tool, 'legacy');
      const schemas = {
        inputSchema: zodListingAs(inputSchema),
        outputSchema: outputSchema && zodListingAs(outputSchema),
      };
      const registered = target.registerTool(name, { ...fields, ...schemas }, handler);
      return () => registered.remove();
    },
  };
}

/** SDK v1 takes only Zod. This one lists as `json` and lets all through, since the tool checks for itself. */
function zodListingAs(json: JsonSchema): z.ZodObject {
  const schema = z.looseObject({});
  schema._zod.toJSONSchema = () => toJson(json);
  return schema;
}

/**
 * A low-level `Server` has one handler for all lists and one for all calls, so ours wrap those. Its own tools are
 * known only by listing them, and win if a name clashes.
 */
function lowLevelHost(server: Server): ToolHost {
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
