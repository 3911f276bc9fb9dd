import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { z } from 'zod';
import { listedTool } from '../../protocol/tool-listing.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { assertInternal } from '../../support/errors.js';
import { toJson } from '../../support/json.js';
import type { ToolHost } from './tool-handler.js';

/** An `McpServer` keeps a table of tools, which ours join. */
export function mcpServerHost(target: McpServer): ToolHost {
  // Without the override, every tool would be listed as taking any object.
  assertInternal(z.toJSONSchema(carrier({ title: 'probe' })).title === 'probe', 'zod', '_zod.toJSONSchema');
  // The SDK declares tools with its first one, and cannot once it is connected.
  if (!target.isConnected()) target.registerTool('nestjs-mcp-tools', {}, () => ({ content: [] })).remove();
  return {
    server: target.server,
    add(tool, handler) {
      const { name, inputSchema, outputSchema, ...fields } = listedTool(tool, 'legacy');
      const schemas = {
        inputSchema: carrier(inputSchema),
        outputSchema: outputSchema && carrier(outputSchema),
      };
      const registered = target.registerTool(name, { ...fields, ...schemas }, handler);
      return () => registered.remove();
    },
  };
}

/** SDK v1 takes only Zod. This one lists as `json` and lets all through, since the tool checks for itself. */
function carrier(json: JsonSchema): z.ZodObject {
  const schema = z.looseObject({});
  schema._zod.toJSONSchema = () => toJson(json);
  return schema;
}
