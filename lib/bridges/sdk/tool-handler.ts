import type { Server } from '@modelcontextprotocol/sdk/server/index.js';
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type { CallToolResult, ServerNotification, ServerRequest } from '@modelcontextprotocol/sdk/types.js';
import { perform, withVisibility } from '../../call/call-chain.js';
import type { InternalCallOptions } from '../../call/call-options.js';
import type { Caller } from '../../call/call.types.js';
import { callerIn, requestForCall } from '../../call/caller.js';
import { ThinnedProgress } from '../../call/thinned-progress.js';
import { ToolError } from '../../call/tool.error.js';
import { sentResult } from '../../protocol/tool-listing.js';
import { ignore, MAX_DELAY_MS } from '../../support/waiting.js';
import { errorResult } from '../../tool/content-blocks.js';
import { bindTool } from '../../tool/tool-callback.js';
import type { ToolCallback } from '../../tool/tool.types.js';

export type Extra = RequestHandlerExtra<ServerRequest, ServerNotification>;
export type ToolHandler = (args: unknown, extra: Extra) => Promise<CallToolResult>;

/** A server of SDK v1, as a place for tools. */
export interface ToolHost {
  readonly server: Server;
  /** Returns the undo. */
  add(tool: ToolCallback, handler: ToolHandler): () => void;
}

/** Runs a tool for a request to a server of SDK v1. */
export function toolHandler(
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
      .then((result) => sentResult(result, tool, 'legacy'), errorResult) as never;
  };
}
