import type { InputRequiredResult, ServerContext } from '@modelcontextprotocol/server';
import type { Schema } from '../schema/schema.types.js';
import { messageOf } from '../support/errors.js';
import { watchSignal } from '../support/waiting.js';
import { CallClock, type Deadlines } from './call-clock.js';
import type { Arrival } from './call-events.js';
import type { CallOptions, Definition, TaskMode, ToolProgress } from './call.types.js';
import { RoundEnded } from './restarts.js';
import type { Runtime } from './runtime.js';
import { standInRequest } from './stand-in-request.js';
import { ToolError } from './tool.error.js';

/** What a call knows of the operation that it runs. */
export interface OperationInfo {
  /** Middleware and events are for the kind `'tool'` only. */
  readonly kind: string;
  readonly definition: Definition & { readonly task?: TaskMode };
  /** Its name in messages to callers, such as `Tool "search"`. */
  readonly displayName: string;
  /** Its name in messages to developers, such as `OrderTools.search`. */
  readonly codeLocation: string;
  /** For a route, its method and path, which are known once the app has started. */
  readonly routeLabel?: () => string;
  readonly input: Schema;
  readonly timeoutMs?: number;
  readonly maxResultBytes?: number;
  /** It does nothing but call another tool, whose failures are therefore its own. */
  readonly isAlias?: boolean;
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
  /** The task that the call has queued. A call that starts again with an answer has it from the beginning. */
  taskId?: string;
  /** Hands over the call, to be aborted directly: an `AbortSignal` costs more than a whole simple call. */
  attach?(call: Call): void;
  /** The scopes and guards have let the caller through. */
  onAdmitted?(): void;
  /** The call is over, even if it never settles. */
  onEnded?(): void;
}

export interface InternalCallOptions extends CallOptions {
  mcpRequest?: McpRequestHandle;
  /**
   * Marks a worker's call, and gives its time. The guards and `confirm` were passed before the task was queued, and
   * the event is emitted when its outcome is stored.
   */
  job?: Deadlines & Pick<McpRequestHandle, 'attach'>;
}

/** The life of one call: its clock, and every way that it can be cut short. */
export class Call {
  readonly clock: CallClock;
  /** Why the call was cut short. */
  failure?: ToolError;
  /** The global interceptors that replaced the return value, to explain why it then fails its checks. */
  reshapedBy?: Set<string>;
  /** The tool has asked the client in the SDK's own way. This goes to the client in place of a result. */
  inputRequired?: InputRequiredResult;
  /** The call starts again elsewhere, or goes on as a task, and its event comes from there. */
  superseded = false;
  /** What `confirm` has parsed, so that the tool gets the very input that the user agreed to. */
  confirmed?: { readonly args: unknown; readonly input: unknown };

  private slot = -1;
  private ended = false;
  /** The last progress that was passed on for an inner call. It is `Infinity` once the tool reports its own. */
  private innerProgress = -Infinity;
  private standIn?: object;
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
    const { job, timeoutMs = operation.timeoutMs } = options;
    this.clock = job ? new CallClock(this, job) : new CallClock(this, runtime.limits, timeoutMs);
  }

  get timeoutMs(): number {
    return this.clock.timeoutMs;
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.failure) this.controller.abort(this.failure);
    return this.controller.signal;
  }

  /** The caller's request, or a stand-in for a caller without one. */
  get request(): object {
    const { request, auth } = this.options;
    return (request as object | undefined) ?? (this.standIn ??= standInRequest({ auth }));
  }

  /** What is left of the timeout. It holds only while no progress has restarted that. */
  get timeLeftMs(): number {
    return this.timeoutMs - (performance.now() - this.clock.startedAt);
  }

  /** Returns false when the caller has given up already. */
  begin(): boolean {
    const { signal, mcpRequest, job } = this.options;
    this.slot = this.runtime.calls.add(this);
    this.clock.start();
    if (signal) this.unwatch = watchSignal(signal, () => this.cancel(signal.reason));
    (mcpRequest ?? job)?.attach?.(this);
    return !this.ended;
  }

  /** Returns false when the call had ended already. */
  end(): boolean {
    if (this.ended) return false;
    this.ended = true;
    this.clock.stop();
    this.unwatch?.();
    this.options.mcpRequest?.onEnded?.();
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
    this.innerProgress = Infinity;
    this.restartTimeout(progress);
  }

  /** The progress of a call that this one has made. MCP wants the numbers to rise, so any other is kept back. */
  progressOfInner(progress: ToolProgress): void {
    const rises = progress.progress > this.innerProgress;
    if (rises) this.innerProgress = progress.progress;
    this.restartTimeout(rises ? progress : undefined);
  }

  /** Pauses the timeout while the user thinks. The total cap runs on, so nothing waits for ever. */
  async whilePaused<Value>(wait: () => Value | Promise<Value>): Promise<Value> {
    this.throwIfAborted();
    this.clock.pause();
    try {
      return await wait();
    } finally {
      this.clock.resume();
    }
  }

  timeOut(afterMs: number, wasPaused: boolean): void {
    const why = wasPaused ? ', with no answer to its question' : '';
    this.abort(
      new ToolError(`${this.operation.displayName} timed out after ${afterMs} ms${why}.`, {
        code: 'TIMEOUT',
      }),
    );
  }

  private restartTimeout(report?: ToolProgress): void {
    if (this.ended) return;
    this.clock.restart();
    if (!report) return;
    const warn = (error: unknown): void =>
      this.runtime.log.warn(
        `${this.operation.displayName}: the caller's onProgress threw ${messageOf(error)}`,
      );
    // The caller's callback may throw, or be async and reject.
    try {
      const returned: unknown = this.options.onProgress?.(report);
      if (returned) Promise.resolve(returned).catch(warn);
    } catch (error) {
      warn(error);
    }
  }
}
