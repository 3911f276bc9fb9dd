import type { InputRequiredResult } from '@modelcontextprotocol/server';
import type { Schema } from '../schema/schema.types.js';
import { messageOf } from '../support/errors.js';
import { MAX_DELAY_MS, watchSignal } from '../support/waiting.js';
import type { InternalCallOptions } from './call-options.js';
import type { Caller, Definition, TaskMode, ToolProgress } from './call.types.js';
import { syntheticRequest } from './caller.js';
import type { Identity } from './identity.js';
import type { Deadlines, Runtime } from './runtime.js';
import { ToolError } from './tool.error.js';

/** The part of an `Operation` that describes it. It is all that a `Call` needs. */
export interface OperationInfo {
  /** Middleware and events are for the kind `'tool'` only. */
  readonly kind: string;
  readonly definition: Definition & { readonly task?: TaskMode };
  /** Its name in messages to callers, such as `Tool "search"`. */
  readonly displayName: string;
  /** Its name in messages to developers, such as `OrderTools.search`. */
  readonly codeLocation: string;
  /** A label for what is behind it, such as a route's method and path. A function, as it is known only after the boot. */
  readonly entryLabel?: () => string;
  readonly input: Schema;
  readonly timeoutMs?: number;
  readonly maxResultBytes?: number;
  /** It does the job of a protocol request, such as `tools/list`, and so emits no event. */
  readonly isSilent?: boolean;
  /** It only calls another tool, so that tool's errors are passed on as its own. */
  readonly isAlias?: boolean;
  /**
   * Where the app's interceptors run. By default they run around the operation, and may replace its value.
   * - `'around'`: around the operation, but they cannot replace its value, which is a finished result.
   * - `'endpoint'`: around the HTTP request to the MCP endpoint, as for a remote server's tool.
   * - `'inside'`: the operation runs them itself, as a route does.
   */
  readonly interceptors?: 'around' | 'endpoint' | 'inside';
  /** The error that a returned value reports, if it does, as a result with `isError` does. */
  failureIn?(value: unknown, call: Call): ToolError | undefined;
}

/** The state of one running call: its caller, its clock, and every way that it can be cut short. */
export class Call {
  readonly clock: CallClock;
  /** The arguments. From `coerceArguments` on, text such as `"true"` has been read as the value that the schema wants. */
  args: unknown;
  /** The caller's identity at the moment when the guards let it through. It is missing until then. */
  admittedAs?: Identity;
  /** Whether a rate limit must skip this call, because it has counted it already or it is only a check. */
  isCounted: boolean;
  /** Why the call was cut short. */
  failure?: ToolError;
  /** The global interceptors that replaced the return value. If that value then fails its checks, the log names them. */
  reshapedBy?: Set<string>;
  /** The SDK's `inputRequired(…)`, if the tool returned that. The client gets it in place of a result. */
  inputRequired?: InputRequiredResult;
  /** Who emits the call's one event. A step that hands the work off, to outlive this call, sets `'elsewhere'`. */
  eventFrom: 'this call' | 'elsewhere' = 'this call';
  /** The input that the `confirm` step parsed. The tool gets this very input, since the user agreed to it. */
  confirmed?: { readonly args: unknown; readonly input: unknown };

  private knownCaller: Caller;
  /** Set between `enterGuards` and `admit`. It gives the caller with what those guards have added so far. */
  private callerInGuards?: () => Caller;
  private slot = -1;
  private ended = false;
  /** The last progress passed on from a nested call. It is `Infinity` once the tool has reported progress itself. */
  private lastNestedProgress = -Infinity;
  private fallbackRequest?: object;
  private controller?: AbortController;
  private abortListeners?: ((error: ToolError) => void)[];
  private unwatch?: () => void;

  constructor(
    readonly operation: OperationInfo,
    readonly runtime: Runtime,
    readonly sentArgs: unknown,
    readonly options: InternalCallOptions,
    private readonly reject: (error: ToolError) => void,
    /** Asks the scopes and guards again, and resolves to their refusal. */
    readonly checkAgain?: () => Promise<ToolError | undefined>,
  ) {
    const { origin, timeoutMs = operation.timeoutMs, request, auth, skipGuards } = options;
    this.args = sentArgs;
    this.knownCaller = { request, auth, skipGuards };
    this.isCounted = options.isCounted === true;
    this.clock = origin?.deadlines
      ? new CallClock(this, origin.deadlines)
      : new CallClock(this, runtime.limits, timeoutMs);
  }

  get timeoutMs(): number {
    return this.clock.timeoutMs;
  }

  /** It is made on first use, since an `AbortSignal` costs more than a whole simple call. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.failure) this.controller.abort(this.failure);
    return this.controller.signal;
  }

  /** The caller as tool middleware, events and ownership see it. */
  get caller(): Caller {
    return this.callerInGuards?.() ?? this.knownCaller;
  }

  /** The caller's request, or a synthetic one for a caller that has none. */
  get request(): object {
    const { request, auth } = this.caller;
    return (request as object | undefined) ?? (this.fallbackRequest ??= syntheticRequest({ auth }));
  }

  /** Until the call is admitted, this is worked out anew each time, since any guard may sign a user in. */
  get identity(): Identity {
    return this.admittedAs ?? this.runtime.identities.of(this.caller);
  }

  /** What is left of the timeout, counted from the start. It is too low once progress has restarted the timeout. */
  get timeLeftMs(): number {
    return this.timeoutMs - (performance.now() - this.clock.startedAt);
  }

  /** Starts the clock and listens for a cancellation. Returns false if the caller has cancelled already. */
  begin(): boolean {
    const { signal, origin } = this.options;
    this.slot = this.runtime.calls.add(this);
    this.clock.start();
    if (signal) this.unwatch = watchSignal(signal, () => this.cancel(signal.reason));
    origin?.attach(this);
    return !this.ended;
  }

  /** The call has reached the operation's own guards, which work on another request object, as a route's do. */
  enterGuards(caller: () => Caller): void {
    this.callerInGuards = caller;
    this.admittedAs = undefined;
  }

  /** The guards have let the caller through, which settles who that is. */
  admit(): void {
    this.knownCaller = this.caller;
    this.callerInGuards = undefined;
    this.admittedAs = this.runtime.identities.of(this.caller);
  }

  /** Stops the clock and releases the call. Returns false if it had ended already. */
  end(): boolean {
    if (this.ended) return false;
    this.ended = true;
    this.clock.stop();
    this.unwatch?.();
    this.options.origin?.onEnded?.();
    this.runtime.calls.delete(this.slot);
    return true;
  }

  /** The caller no longer wants the result. */
  cancel(reason?: unknown): void {
    if (this.ended) return;
    this.abort(
      new ToolError(`${this.operation.displayName} was aborted.`, { code: 'ABORTED', cause: reason }),
    );
  }

  /** Cuts the call short: the caller gets the error at once, and then the running code is told to stop. */
  abort(error: ToolError): void {
    if (!this.end()) return;
    this.failure = error;
    this.reject(error);
    this.controller?.abort(error);
    for (const listener of this.abortListeners ?? []) listener(error);
  }

  /** Calls the listener when the call is cut short, or at once if it has been. It is cheaper than `signal`. */
  onAbort(listener: (error: ToolError) => void): void {
    if (this.failure) listener(this.failure);
    else (this.abortListeners ??= []).push(listener);
  }

  /** Keeps the next step from starting once the caller has been told that the call is over. */
  throwIfAborted(): void {
    if (this.failure) throw this.failure;
  }

  /** Passes the tool's own progress on to the caller, and restarts the timeout. */
  progress(progress: ToolProgress): void {
    this.lastNestedProgress = Infinity;
    this.restartTimeout(progress);
  }

  /** Progress of a call that this one has made. MCP requires rising numbers, so any other only restarts the timeout. */
  nestedProgress(progress: ToolProgress): void {
    const rises = progress.progress > this.lastNestedProgress;
    if (rises) this.lastNestedProgress = progress.progress;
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

  private restartTimeout(report?: ToolProgress): void {
    if (this.ended) return;
    this.clock.restart();
    if (report) tellProgress(report, this);
  }
}

/** The caller's `onProgress` may throw, or be async and reject. Neither ends the call. */
function tellProgress(report: ToolProgress, { options, operation, runtime }: Call): void {
  const warn = (error: unknown): void =>
    runtime.log.warn(`${operation.displayName}: the caller's onProgress threw ${messageOf(error)}`);
  try {
    const returned: unknown = options.onProgress?.(report);
    if (returned) Promise.resolve(returned).catch(warn);
  } catch (error) {
    warn(error);
  }
}

/** A call's two deadlines: the timeout, which progress restarts and a question pauses, and the cap on its whole life. */
class CallClock {
  readonly timeoutMs: number;
  readonly startedAt = performance.now();
  private readonly totalMs: number;
  private restartedAt = this.startedAt;
  private pauses = 0;
  private stopped = false;
  private idleTimer?: NodeJS.Timeout;
  /** Made only when the timeout is first restarted or paused. Until then, the timeout would fire first anyway. */
  private totalTimer?: NodeJS.Timeout;

  constructor(
    private readonly call: Call,
    { timeoutMs, maxTotalMs }: Deadlines,
    chosenMs?: number,
  ) {
    this.totalMs = Math.min(Math.max(maxTotalMs, chosenMs ?? 0), MAX_DELAY_MS);
    this.timeoutMs = Math.min(chosenMs ?? timeoutMs, this.totalMs);
  }

  start(): void {
    this.idleTimer = setTimeout(() => this.expire(this.timeoutMs), this.timeoutMs);
  }

  stop(): void {
    this.stopped = true;
    // Node has a list of timers for each duration, and drops it with its last timer unless that one is unreferenced.
    // Making a new list for every call is costly.
    clearTimeout(this.idleTimer?.unref());
    clearTimeout(this.totalTimer);
  }

  restart(): void {
    const now = performance.now();
    this.startTotalTimer();
    // Timers count whole milliseconds, and a tool may report thousands of times in one, so most refreshes are skipped.
    if (now - this.restartedAt < 1) return;
    this.restartedAt = now;
    this.idleTimer?.refresh();
  }

  pause(): void {
    this.startTotalTimer();
    this.pauses++;
    clearTimeout(this.idleTimer);
    this.idleTimer = undefined;
  }

  resume(): void {
    this.restartedAt = performance.now();
    if (--this.pauses === 0 && !this.stopped) this.start();
  }

  /** Checks the deadlines by hand, for synchronous work that keeps the timers from firing. */
  check(): void {
    if (this.stopped) return;
    const now = performance.now();
    if (this.pauses === 0 && now - this.restartedAt > this.timeoutMs) this.expire(this.timeoutMs);
    else if (now - this.startedAt > this.totalMs) this.expire(this.totalMs);
  }

  private startTotalTimer(): void {
    if (this.stopped || this.totalTimer) return;
    const leftMs = this.totalMs - (performance.now() - this.startedAt);
    this.totalTimer = setTimeout(() => this.expire(this.totalMs), Math.max(leftMs, 0));
  }

  private expire(afterMs: number): void {
    const why = this.pauses > 0 ? ', with no answer to its question' : '';
    const message = `${this.call.operation.displayName} timed out after ${afterMs} ms${why}.`;
    this.call.abort(new ToolError(message, { code: 'TIMEOUT' }));
  }
}
