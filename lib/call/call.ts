import type { ServerContext } from '@modelcontextprotocol/server';
import type { Schema } from '../schema/schema.types.js';
import { messageOf } from '../support/errors.js';
import { MAX_DELAY_MS, watchSignal } from '../support/waiting.js';
import type { CallOptions, Definition, ToolProgress } from './call.types.js';
import type { Runtime } from './runtime.js';
import { ToolError } from './tool.error.js';

/** What a call knows of the operation that it runs. */
export interface OperationInfo {
  readonly definition: Definition;
  /** Its name in messages to callers, such as `Tool "search"`. */
  readonly displayName: string;
  /** Its name in messages to developers, such as `OrderTools.search`. */
  readonly codeLocation: string;
  readonly input: Schema;
  readonly timeoutMs?: number;
  readonly maxResultBytes?: number;
}

/** The MCP request behind a call. */
export interface McpRequestHandle {
  readonly mcp: ServerContext;
  /** Hands over the call, to be aborted directly: an `AbortSignal` costs more than a whole simple call. */
  attach(call: Call): void;
}

export interface InternalCallOptions extends CallOptions {
  mcpRequest?: McpRequestHandle;
}

/**
 * Ends a call whose question travels to the client as a result. Such a call, and any that it started, is
 * cleaned up but never settles, so no `catch` in a tool runs ahead of the answer.
 */
export class RoundEnded extends ToolError {
  constructor() {
    super('The call waits for an answer from the user, and will start again with it.', { code: 'ABORTED' });
  }
}

/** The life of one call: its clocks, and every way that it can be cut short. */
export class Call {
  readonly timeoutMs: number;
  /** Why the call was cut short. */
  failure?: ToolError;
  /** The global interceptors that replaced the return value, to explain why it then fails its checks. */
  reshapedBy?: Set<string>;

  private readonly totalMs: number;
  private readonly startedAt = performance.now();
  private slot = -1;
  private ended = false;
  private questions = 0;
  private idleTimer?: NodeJS.Timeout;
  private totalTimer?: NodeJS.Timeout;
  private controller?: AbortController;
  private abortListeners?: ((error: ToolError) => void)[];
  private unwatch?: () => void;

  constructor(
    readonly operation: OperationInfo,
    readonly runtime: Runtime,
    readonly args: unknown,
    readonly options: InternalCallOptions,
    private readonly reject: (error: ToolError) => void,
  ) {
    const { timeoutMs, maxTotalMs } = runtime.limits;
    const chosen = options.timeoutMs ?? operation.timeoutMs;
    this.totalMs = Math.min(Math.max(maxTotalMs, chosen ?? 0), MAX_DELAY_MS);
    this.timeoutMs = Math.min(chosen ?? timeoutMs, this.totalMs);
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.failure) this.controller.abort(this.failure);
    return this.controller.signal;
  }

  /** For a call that has had no progress yet. */
  get timeLeftMs(): number {
    return this.timeoutMs - (performance.now() - this.startedAt);
  }

  /** Returns false when the caller has given up already. */
  begin(): boolean {
    const { signal, mcpRequest } = this.options;
    this.slot = this.runtime.calls.add(this);
    this.startIdleTimer();
    if (signal) this.unwatch = watchSignal(signal, () => this.cancel(signal.reason));
    mcpRequest?.attach(this);
    return !this.ended;
  }

  /** Returns false when the call had ended already. */
  end(): boolean {
    if (this.ended) return false;
    this.ended = true;
    clearTimeout(this.idleTimer);
    clearTimeout(this.totalTimer);
    this.unwatch?.();
    this.runtime.calls.delete(this.slot);
    return true;
  }

  /** The caller no longer wants the result. */
  cancel(reason?: unknown): void {
    if (this.ended) return;
    if (reason instanceof RoundEnded) return this.abort(reason);
    this.abort(
      new ToolError(`${this.operation.displayName} was aborted.`, { code: 'ABORTED', cause: reason }),
    );
  }

  abort(error: ToolError): void {
    if (!this.end()) return;
    this.failure = error;
    if (!(error instanceof RoundEnded)) this.reject(error);
    this.controller?.abort(error);
    for (const listener of this.abortListeners ?? []) listener(error);
  }

  onAbort(listener: (error: ToolError) => void): void {
    if (this.failure) listener(this.failure);
    else (this.abortListeners ??= []).push(listener);
  }

  /** Keeps the next step from starting once the caller has been told that the call is over. */
  throwIfAborted(): void {
    if (this.failure) throw this.failure;
  }

  progress(progress: ToolProgress): void {
    if (this.ended) return;
    this.startTotalTimer();
    this.idleTimer?.refresh();
    // It may throw, or be async and reject.
    new Promise((resolve) => resolve(this.options.onProgress?.(progress))).catch((error: unknown) =>
      this.runtime.log.warn(
        `${this.operation.displayName}: the caller's onProgress threw ${messageOf(error)}`,
      ),
    );
  }

  /** Pauses the timeout while the user thinks. The total cap runs on, so nothing waits for ever. */
  async whilePaused<Value>(wait: () => Value | Promise<Value>): Promise<Value> {
    this.throwIfAborted();
    this.startTotalTimer();
    this.questions++;
    clearTimeout(this.idleTimer);
    this.idleTimer = undefined;
    try {
      return await wait();
    } finally {
      if (--this.questions === 0 && !this.ended) this.startIdleTimer();
    }
  }

  private startIdleTimer(): void {
    this.idleTimer = setTimeout(() => this.timeOut(this.timeoutMs), this.timeoutMs);
  }

  private startTotalTimer(): void {
    if (this.ended) return;
    const left = this.totalMs - (performance.now() - this.startedAt);
    this.totalTimer ??= setTimeout(() => this.timeOut(this.totalMs), Math.max(left, 0));
  }

  private timeOut(ms: number): void {
    this.abort(new ToolError(`${this.operation.displayName} timed out after ${ms} ms.`, { code: 'TIMEOUT' }));
  }
}
