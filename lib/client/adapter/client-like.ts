import { z } from 'zod';
import type { Call } from '../../call/call.js';
import type { ToolProgress } from '../../call/call.types.js';
import type { JsonObject } from '../../support/json.js';
import { MAX_DELAY_MS } from '../../support/waiting.js';
import type { CalledTool } from '../remote-request.js';
import { finalAnswer } from '../remote-tasks/awaited-task.js';
import { remoteFailure } from '../tools/remote-failure.js';
import { passProgress } from '../tools/remote-result.js';

/** What `McpToolAdapter` takes: a connected `Client` of either SDK version, or an object of this shape. */
export interface McpClientLike {
  listTools(params?: { cursor?: string }): Promise<{ tools: readonly unknown[]; nextCursor?: string }>;
  /** The options are `{ signal }`, and `onprogress` when the caller wants progress. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- the SDK versions differ here
  callTool(params: { name: string; arguments?: Record<string, unknown> }, options?: any): Promise<unknown>;
  close?(): unknown;
}

/** The `request` of either SDK version. */
interface Requester {
  request(
    request: { method: string; params: JsonObject },
    result: z.ZodType,
    options?: object,
  ): Promise<unknown>;
}

const ANY_RESULT = z.looseObject({});

/** SDK v1 takes its options third, and drops them in silence anywhere else. */
export function callToolOn(
  client: McpClientLike,
  { tool: { name }, needsTask }: CalledTool,
  args: JsonObject,
  call: Call,
): Promise<unknown> {
  const isSdk = 'getServerCapabilities' in client;
  const params = { name, arguments: args };
  const options = {
    signal: call.signal,
    // The call keeps the time. The SDK's own 60 s would cut a longer one short.
    ...(isSdk && { timeout: MAX_DELAY_MS }),
    ...(call.options.onProgress && { onprogress: (report: ToolProgress) => passProgress(report, call) }),
  };
  if (isSdk && needsTask) return callAsTask(client as unknown as Requester, params, options, call);
  if (!isSdk || 'getProtocolEra' in client) return client.callTool(params, options);
  return (client.callTool as (...args: unknown[]) => Promise<unknown>)(params, undefined, options);
}

/** Neither version's `callTool` takes a tool that has to be called as a task. */
async function callAsTask(
  client: Requester,
  params: JsonObject,
  options: object,
  call: Call,
): Promise<unknown> {
  const answer = await client.request(
    { method: 'tools/call', params: { ...params, task: {} } },
    ANY_RESULT,
    options,
  );
  return finalAnswer(answer, call, () => ({
    ask: (method, asked) =>
      client
        .request({ method, params: asked }, ANY_RESULT, { signal: call.signal, timeout: MAX_DELAY_MS })
        .catch((error: unknown) => Promise.reject(remoteFailure(error, call))),
    cancel: (taskId) => client.request({ method: 'tasks/cancel', params: { taskId } }, ANY_RESULT),
  }));
}
