import type { McpServer, RegisteredTool } from '@modelcontextprotocol/sdk/server/mcp.js';
import { z } from 'zod';
import { errorResult } from '../../tool/content.js';
import { toJson } from '../../tool/json.js';
import { perform } from '../../tool/operation.js';
import { MAX_DELAY_MS } from '../../tool/runtime.js';
import type { JsonSchema } from '../../tool/schema/schema.types.js';
import { standInRequest } from '../../tool/stand-in-request.js';
import { servedBinding } from '../../tool/tool-callback.js';
import { listedTool, sentResult } from '../../tool/tool-listing.js';
import { ToolError } from '../../tool/tool.error.js';
import type { Caller, CallOptions, ToolCallback } from '../../tool/tool.types.js';
import { ignore } from '../../tool/waiting.js';

export function registerOn(server: McpServer, tool: ToolCallback, caller: Caller): RegisteredTool {
  const { name, inputSchema, outputSchema, ...fields } = listedTool(tool, 'legacy');
  const config = {
    ...fields,
    inputSchema: carrier(inputSchema),
    outputSchema: outputSchema && carrier(outputSchema),
  };
  const binding = servedBinding(tool);

  return server.registerTool(name, config, (args, extra) => {
    const { signal, requestId, requestInfo, authInfo, _meta: { progressToken } = {} } = extra;
    const request = caller.request ?? (requestInfo && { headers: requestInfo.headers, auth: authInfo });
    const options: CallOptions = {
      request: request && standInRequest(request),
      auth: caller.auth ?? authInfo,
      skipGuards: caller.skipGuards,
      signal,
      onProgress: (progress) => {
        if (progressToken === undefined) return;
        extra
          .sendNotification({ method: 'notifications/progress', params: { ...progress, progressToken } })
          .catch(ignore);
      },
      onElicit: (question, asking) =>
        server.server
          .elicitInput(question as never, { ...asking, relatedRequestId: requestId, timeout: MAX_DELAY_MS })
          .catch((cause: unknown) => {
            throw new ToolError(`Tool "${name}" has to ask the user, and the client gave no answer.`, {
              cause,
            });
          }) as never,
    };
    return perform(binding, args, options).then(
      (result) => sentResult(result, tool, 'legacy'),
      errorResult,
    ) as never;
  });
}

/** SDK v1 takes only Zod. This one lists as `json` and lets all through, since the tool checks for itself. */
function carrier(json: JsonSchema): z.ZodObject {
  const schema = z.looseObject({});
  schema._zod.toJSONSchema = () => toJson(json);
  return schema;
}
