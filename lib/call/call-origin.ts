import type { ServerContext } from '@modelcontextprotocol/server';
import type { Deadlines } from './call-clock.js';
import type { Arrival } from './call-events.js';
import type { CallOptions } from './call.types.js';
import type { ToolError } from './tool.error.js';

/** A running call, as whoever has started it can end it. */
export interface CallHandle {
  abort(error: ToolError): void;
  cancel(reason?: unknown): void;
}

/** What has started a call and owns its request, as an MCP request or a worker does. The app's own calls have none. */
export interface CallOrigin {
  /** In place of the tool's and the app's. */
  readonly deadlines?: Deadlines;
  /** Each answer to a question comes in a request that has passed the scopes and guards. */
  readonly checksAnswers?: boolean;
  /** Hands over the call, to be aborted directly: an `AbortSignal` costs more than a whole simple call. */
  attach(call: CallHandle): void;
  /** The call is over, even if it never settles. */
  onEnded?(): void;
  /** Runs a part of the call that starts in a clean async context, and gives it the origin's own stores back. */
  enter?(work: () => void): void;
}

/** The MCP request behind a call. */
export interface McpRequestHandle extends Arrival {
  readonly mcp: ServerContext;
  /** The request's `_meta`, which is cheaper to get than `mcp`. */
  readonly meta?: object;
  /** Why the client cannot be asked a question, if it cannot. */
  readonly whyNoQuestions?: string;
  /** Names work that a step has begun and must not begin twice. A call that starts again with an answer still has it. */
  checkpoint?: string;
  /** Whether both sides support the protocol extension with this id. */
  supports?(extension: string): boolean;
}

/** Call options with what only this package says of where a call comes from. */
export interface InternalCallOptions extends CallOptions {
  origin?: CallOrigin;
  mcpRequest?: McpRequestHandle;
  /** An MCP client is behind the call, though no request of ours is, as with a bridge to another server. */
  isForClient?: boolean;
  /** The call only asks the scopes and guards. */
  isCheck?: boolean;
  /** A rate limit has nothing to count, because this is no call, or one that it has counted before. */
  isCounted?: boolean;
}
