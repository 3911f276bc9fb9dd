import { standalonePolicy } from '../call/policy.js';
import type { CustomServerEntry } from '../client/server-entry.js';
import { serveApps } from '../features/apps/apps.feature.js';
import { Content } from '../features/content/content.feature.js';
import { ToolRegistry } from '../registry/tool.registry.js';
import { ServerHost } from '../server/server-host.js';
import { serveConnection } from '../server/stdio/serve-connection.js';
import { defineTool, type DefineToolOptions } from '../tool/define-tool.js';
import { isProvider, type ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import type { ToolCallback } from '../tool/tool.types.js';
import { linkedPair } from './linked-pair.js';

/**
 * An entry for `mcpServers` that is a real MCP server in memory, so schemas, errors and `include` behave as
 * with any other. It takes callbacks, the options of `defineTool`, or a provider whose changes it announces.
 * Spread it to add `include`, `expose` and the like.
 */
export function fakeMcpServer(
  tools: readonly (ToolCallback | DefineToolOptions)[] | ToolCallbackProvider,
): CustomServerEntry {
  const registry = new ToolRegistry();
  if (isProvider(tools)) registry.register(tools);
  else for (const tool of tools) registry.register('source' in tool ? tool : defineTool(tool));

  return {
    transport: async () => {
      const policy = standalonePolicy();
      const content = new Content(policy);
      const serverHost = new ServerHost({
        runtime: policy.runtime,
        policy,
        options: {},
        info: { name: 'fake', version: '1.0.0' },
        openTelemetry: false,
        tools: registry,
        features: [content, serveApps(content, policy, registry.changes$)],
      });
      await serverHost.start();
      const [near, far] = linkedPair();
      serveConnection(serverHost, far, {});
      const close = near.close.bind(near);
      near.close = () => close().then(() => (serverHost.closing ? undefined : serverHost.close()));
      return near;
    },
  };
}
