import type { InputRequiredResult } from '@modelcontextprotocol/server';
import type { Schema } from '../schema/schema.types.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { MAX_DELAY_MS, watchSignal } from '../support/waiting.js';
import type { InternalCallOptions } from './call-options.js';
import type { Caller, CallOptions, Definition, TaskMode, ToolProgress } from './call.types.js';
import { standInRequest } from './caller.js';
import type { Identity } from './identity.js';
import type { Deadlines, Runtime } from './runtime.js';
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
  /** It stands for a request of the protocol, such as `tools/list`, and so emits no event. */
  readonly isSilent?: boolean;
  /** It does nothing but call another tool, whose failures are therefore its own. */
  readonly isAlias?: boolean;
  /**
   * Where the app's interceptors run, if not around the operation with a say in its value.
   * - `'around'`: around it, but its result is finished, and stays as it is.
   * - `'endpoint'`: around the request to the endpoint, as for a remote server's tool.
   * - `'inside'`: the operation runs them itself, as a route does.
   */
  readonly interceptors?: 'around' | 'endpoint' | 'inside';
  /** The failure that a value that it returns stands for, as an `isError` result does. */
  failureIn?(value: unknown, call: Call): ToolError | undefined;
}

/** The life of one call: its clock, and every way that it can be cut short. */
export class Call {
  readonly clock: CallClock;
  /** The arguments, with text read as values once the first step has run. */
  args: unknown;
  /** Who the caller was when the guards let it through. */
  admittedAs?: Identity;
  isCounted: boolean;
  /** Why the call was cut short. */
  failure?: ToolError;
  /** The global interceptors that replaced the return value, to explain why it then fails its checks. */
  reshapedBy?: Set<string>;
  /** The tool has asked the client in the SDK's own way. This goes to the client in place of a result. */
  inputRequired?: InputRequiredResult;
  /** Who emits the call's one event. A step that hands the work on, to go on after this call, hands that on too. */
  eventFrom: 'this call' | 'elsewhere' = 'this call';
  /** What `confirm` has parsed, so that the tool gets the very input that the user agreed to. */
  confirmed?: { readonly args: unknown; readonly input: unknown };

  private knownCaller: Caller;
  /** While a route's guards are at work, it gives the caller with what they have added so far. */
  private callerInGuards?: () => Caller;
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

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.failure) this.controller.abort(this.failure);
    return this.controller.signal;
  }

  /** The caller as tool middleware, events and ownership see it. */
  get caller(): Caller {
    return this.callerInGuards?.() ?? this.knownCaller;
  }

  /** The caller's request, or a stand-in for a caller without one. */
  get request(): object {
    const { request, auth } = this.caller;
    return (request as object | undefined) ?? (this.standIn ??= standInRequest({ auth }));
  }

  /** Until the guards have run, it is worked out anew each time, since any of them may name the user. */
  get identity(): Identity {
    return this.admittedAs ?? this.runtime.identities.of(this.caller);
  }

  /** What is left of the timeout. It holds only while no progress has restarted that. */
  get timeLeftMs(): number {
    return this.timeoutMs - (performance.now() - this.clock.startedAt);
  }

  /** Returns false when the caller has given up already. */
  begin(): boolean {
    const { signal, origin } = this.options;
    this.slot = this.runtime.calls.add(this);
    this.clock.start();
    if (signal) this.unwatch = watchSignal(signal, () => this.cancel(signal.reason));
    origin?.attach(this);
    return !this.ended;
  }

  /** The call has reached guards that work on a request of their own, as a route's do. */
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

  /** Returns false when the call had ended already. */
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

  abort(error: ToolError): void {
    if (!this.end()) return;
    this.failure = error;
    this.reject(error);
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
    if (report) tellProgress(report, this.options, this.operation.displayName, this.runtime.log);
  }
}

/** The caller's `onProgress` may throw, or be async and reject. Neither ends the call. */
function tellProgress(report: ToolProgress, options: CallOptions, displayName: string, log: Log): void {
  const warn = (error: unknown): void =>
    log.warn(`${displayName}: the caller's onProgress threw ${messageOf(error)}`);
  try {
    const returned: unknown = options.onProgress?.(report);
    if (returned) Promise.resolve(returned).catch(warn);
  } catch (error) {
    warn(error);
  }
}

/** What a clock tells when time is up. */
interface Timed {
  timeOut(afterMs: number, wasPaused: boolean): void;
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
  /** Made only once the timeout has been restarted or paused. Until then, that one comes first. */
  private totalTimer?: NodeJS.Timeout;

  constructor(
    private readonly timed: Timed,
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
    // Node keeps its list of timers of this length only if the last one was unreferenced, and a new list is costly.
    clearTimeout(this.idleTimer?.unref());
    clearTimeout(this.totalTimer);
  }

  restart(): void {
    const now = performance.now();
    this.startTotalTimer();
    // Timers count whole milliseconds, and a flood of reports has thousands in each.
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

  /** Does what the timers would, for work that keeps them from firing. */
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
    this.timed.timeOut(afterMs, this.pauses > 0);
  }
}
