import type { Server } from '@modelcontextprotocol/sdk/server/index.js';
import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { z } from 'zod';
import type { Caller } from '../../call/call.types.js';
import { messageOf } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { STDERR_LOG } from '../../support/log.js';
import { followProvider, type ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { filterShape, matcher, optionsCheck, type ToolFilter } from '../../tool/tool-filter.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { lowLevelHost } from './low-level.host.js';
import { mcpServerHost } from './mcp-server.host.js';
import { toolHandler, type ToolHost } from './tool-handler.js';

/** Which tools to attach, and who calls them. By default that is the MCP request's headers and token. */
export interface AttachToolsOptions extends ToolFilter, Caller {
  /** Refuses a call to a tool that `server.visible` or `server.visibilityGuards` hides from its caller. Default: `true`. */
  asCaller?: boolean;
}

const checkBridgeOptions = optionsCheck('attachTools', { ...filterShape, asCaller: z.boolean() });

/** By shape, since the SDK's ESM and CommonJS types are not the same class to TypeScript. */
type V1Server = { registerTool(...args: never[]): unknown } | { sendToolListChanged(): unknown };

/**
 * Adds a provider's exposed tools to an `McpServer` or a `Server` of `@modelcontextprotocol/sdk`, and follows its
 * changes until the server closes. Call it after `setRequestHandler` and before `connect`. Returns the undo.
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
        onError(
          new Error(
            `attachTools: "${tool.name}" cannot be added: ${messageOf(cause)}. Rename it, or filter it out.`,
            { cause },
          ),
        );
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
