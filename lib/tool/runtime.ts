import type { Call } from './call.js';
import type { Invoker, Operation } from './operation.js';
import { Slots } from './slots.js';
import { ToolError } from './tool.error.js';
import { within } from './waiting.js';

/** Bounds on calls and requests. */
export interface Limits {
  /** How long a call may go without a result or progress. Default: 60 s. */
  timeoutMs: number;
  /** How long a call may take in all, progress and questions included. Default: 30 min. */
  maxTotalMs: number;
  /** How long `app.close()` waits for running calls. Default: 10 s. */
  shutdownMs: number;
  /** The size of one MCP request. Default: 4 MiB. */
  maxRequestBytes: number;
  /** How deeply JSON may nest. Default: 64. */
  maxDepth: number;
  /** The size of one result, as JSON. Default: 8 MiB. */
  maxResultBytes: number;
  /** How many notification streams one process holds open. Default: 10,000. */
  maxStreams: number;
}

export const DEFAULT_LIMITS: Limits = {
  timeoutMs: 60_000,
  maxTotalMs: 30 * 60_000,
  shutdownMs: 10_000,
  maxRequestBytes: 4 * 1024 * 1024,
  maxDepth: 64,
  maxResultBytes: 8 * 1024 * 1024,
  maxStreams: 10_000,
};

/** The longest delay that Node's timers take. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

export interface Log {
  log(message: string): void;
  warn(message: string): void;
  error(message: string, details?: string): void;
}

/** What the calls of one app share. */
export class Runtime {
  readonly calls = new Slots<Call>();
  /** Puts the app's guards in front of an operation that has none. */
  guard = (operation: Operation): Invoker => operation.invoke;

  constructor(
    readonly limits: Limits,
    readonly log: Log,
  ) {}

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    await within(ms, this.calls.whenEmpty());
    for (const call of this.calls.where()) {
      call.abort(new ToolError('The server shut down before the call finished.', { code: 'ABORTED' }));
    }
  }
}

/** For tools that belong to no app. It logs to stderr, because stdout may carry the protocol. */
export const STANDALONE = new Runtime(DEFAULT_LIMITS, {
  log: (message) => console.error(message),
  warn: (message) => console.error(message),
  error: (message, details) => console.error(details ? `${message}\n${details}` : message),
});
