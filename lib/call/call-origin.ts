import type { ServerContext } from '@modelcontextprotocol/server';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { Deadlines } from './call-clock.js';
import type { Arrival } from './call-events.js';
import type { CallOptions, ToolProgress } from './call.types.js';
import type { ToolError } from './tool.error.js';

/** A running call, as whoever has started it can end it. */
export interface CallHandle {
  abort(error: ToolError): void;
  cancel(reason?: unknown): void;
}

/** The MCP request behind a call. */
export interface McpRequestHandle extends Arrival {
  readonly mcp: ServerContext;
  /** The request's `_meta`, which is cheaper to get than `mcp`. */
  readonly meta?: object;
  /** The client supports the tasks extension. */
  readonly takesTasks?: boolean;
  /** Why the client cannot be asked a question, if it cannot. */
  readonly whyNoQuestions?: string;
  /** Each answer comes in a request that has passed the scopes and guards. */
  readonly checksAnswers?: boolean;
  /** The task that the call has queued. A call that starts again with an answer has it from the beginning. */
  taskId?: string;
  /** Hands over the call, to be aborted directly: an `AbortSignal` costs more than a whole simple call. */
  attach?(call: CallHandle): void;
  /** The call is over, even if it never settles. */
  onEnded?(): void;
}

/** Call options with what only this package says of where a call comes from. */
export interface InternalCallOptions extends CallOptions {
  mcpRequest?: McpRequestHandle;
  /**
   * Marks a worker's call, and gives its time and its async context. The guards and `confirm` were passed before the task was queued, and
   * the event is emitted when its outcome is stored.
   */
  job?: Deadlines & Pick<McpRequestHandle, 'attach'> & { enter(work: () => void): void };
  /** An MCP client is behind the call, though no request of ours is, as with a bridge to another server. */
  isForClient?: boolean;
  /** The call only asks the scopes and guards. */
  isCheck?: boolean;
  /** A rate limit has nothing to count, because this is no call, or one that it has counted before. */
  isCounted?: boolean;
}

/** The caller's `onProgress` may throw, or be async and reject. Neither ends the call. */
export function tellProgress(
  report: ToolProgress,
  options: CallOptions,
  displayName: string,
  log: Log,
): void {
  const warn = (error: unknown): void =>
    log.warn(`${displayName}: the caller's onProgress threw ${messageOf(error)}`);
  try {
    const returned: unknown = options.onProgress?.(report);
    if (returned) Promise.resolve(returned).catch(warn);
  } catch (error) {
    warn(error);
  }
}
