import type { CustomServerEntry } from '../client/server-entry.js';
import { ContentCatalog } from '../content/content.catalog.js';
import { ToolRegistry } from '../registry/tool.registry.js';
import { Serving } from '../server/serving.js';
import { serveConnection } from '../server/stdio/serve-connection.js';
import { defineTool, type DefineToolOptions } from '../tool/define-tool.js';
import { Runtime, STANDALONE } from '../tool/runtime.js';
import { isProvider, type ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import type { ToolCallback } from '../tool/tool.types.js';
import { linkedPair } from './linked-pair.js';

/**
 * An entry for `mcpServers` that is a real MCP server in memory. It takes callbacks, the options of
 * `defineTool`, or a provider whose changes it announces. Spread it to add `include`, `expose` and the like.
 */
export function fakeMcpServer(
  tools: readonly (ToolCallback | DefineToolOptions)[] | ToolCallbackProvider,
): CustomServerEntry {
  const registry = new ToolRegistry();
  if (isProvider(tools)) registry.register(tools);
  else for (const tool of tools) registry.register('source' in tool ? tool : defineTool(tool));

  return {
    transport: async () => {
      const content = new ContentCatalog();
      const serving = new Serving({
        runtime: new Runtime(STANDALONE.limits, STANDALONE.log),
        options: {},
        info: { name: 'fake', version: '1.0.0' },
        openTelemetry: false,
        tools: registry,
        content: () => content,
      });
      await serving.start();
      const [near, far] = linkedPair();
      serveConnection(serving, far, {});
      const close = near.close.bind(near);
      near.close = () => close().then(() => (serving.closing ? undefined : serving.close()));
      return near;
    },
  };
}
