import type { McpServer, RegisteredTool } from '@modelcontextprotocol/sdk/server/mcp.js';
import { STANDALONE } from '../../tool/runtime.js';
import type { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { matches, type ToolFilter } from '../../tool/tool-filter.js';
import { messageOf } from '../../tool/tool.error.js';
import type { Caller, ToolCallback } from '../../tool/tool.types.js';
import { registerOn } from './register-tool.js';

/** Which tools to attach, and who calls them. By default that is the MCP request's headers and token. */
export interface AttachToolsOptions extends ToolFilter, Caller {}

/** By shape, since the SDK's ESM and CommonJS types are not the same class to TypeScript. */
interface V1Server {
  registerTool(...args: never[]): unknown;
}

/**
 * Adds a provider's exposed tools to an `McpServer` of `@modelcontextprotocol/sdk`, and follows its changes
 * until the server closes. Call it before `server.connect`. Returns the undo.
 */
export function attachTools(
  server: V1Server,
  provider: ToolCallbackProvider,
  { source, tags, ...caller }: AttachToolsOptions = {},
): () => void {
  if (typeof server?.registerTool !== 'function') {
    throw new TypeError(
      'attachTools takes the McpServer of @modelcontextprotocol/sdk, not its low-level Server.',
    );
  }
  const target = server as McpServer;
  const attached = new Map<ToolCallback, RegisteredTool>();
  const show = (tools: readonly ToolCallback[], onError: (error: Error) => void): void => {
    const wanted = new Set(tools.filter((tool) => tool.expose && matches(tool, { source, tags })));
    for (const [tool, registered] of attached)
      if (!wanted.has(tool) && attached.delete(tool)) registered.remove();
    for (const tool of wanted) {
      try {
        if (!attached.has(tool)) attached.set(tool, registerOn(target, tool, caller));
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
  const warn = ({ message }: Error): void => STANDALONE.log.warn(message);

  // The SDK declares tools with its first one, and cannot once it is connected.
  if (!target.isConnected()) target.registerTool('nestjs-mcp-tools', {}, () => ({ content: [] })).remove();
  show(provider.getToolCallbacks(), (error) => {
    show([], warn);
    throw error;
  });

  const following = provider.changes$?.subscribe(() => show(provider.getToolCallbacks(), warn));
  const { onclose } = target.server;
  target.server.onclose = () => {
    following?.unsubscribe();
    onclose?.();
  };
  return () => {
    following?.unsubscribe();
    show([], warn);
  };
}
