import {
  Observable,
  type Observer,
  type OperatorFunction,
  Subject,
  Subscriber,
  type Subscription,
} from 'rxjs';
import { Slots } from '../support/collections.js';
import { attempt } from '../support/errors.js';
import { holdsScalar, isBigInt, toJson } from '../support/json.js';
import { type Log, logFailure } from '../support/log.js';
import { settlesWithin } from '../support/waiting.js';
import type { Caller } from './call.types.js';
import { callerIn } from './caller.js';
import { Identities, type Identity } from './identity.js';
import { ShutDown, type ToolError, type ToolErrorCode } from './tool.error.js';

/** A running call, as the shutdown sees it. */
interface Abortable {
  abort(error: ToolError): void;
}

/** What the calls of one app share: its limits, its log, its rules of identity and its events. */
export class Runtime {
  readonly calls = new Slots<Abortable>();
  readonly events: CallEvents;
  readonly log: BootLog;
  readonly identities: Identities;

  constructor(
    readonly limits: Limits,
    log: Log,
    callers: ConstructorParameters<typeof Identities>[0] = {},
  ) {
    this.log = new BootLog(log);
    this.identities = new Identities(callers, this.log);
    this.events = new CallEvents(log, this.identities);
  }

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    await settlesWithin(ms, this.calls.whenEmpty());
    for (const call of this.calls.where()) call.abort(new ShutDown());
  }
}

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
  /** How many calls of MCP clients may wait for an answer from their user. Default: 10,000. */
  maxOpenQuestions: number;
  /** How many calls of MCP clients may run at once. Default: 4,000. */
  maxCalls: number;
  /** How much memory the requests in progress may take in all. Default: 128 MiB. */
  maxPendingBytes: number;
  /** How much output may wait for clients that are slow to read it. Default: 128 MiB. */
  maxUnsentBytes: number;
  /** How many JSON values a request may have besides a tool's arguments. Default: 10,000. */
  maxProtocolValues: number;
  /** How many tasks are kept in memory, or may wait in Redis. Default: 10,000. */
  maxTasks: number;
  /** How much memory the tasks may take with their results, if they are kept there. Default: 128 MiB. */
  maxTaskBytes: number;
}

export const DEFAULT_LIMITS: Limits = {
  timeoutMs: 60_000,
  maxTotalMs: 30 * 60_000,
  shutdownMs: 10_000,
  maxRequestBytes: 4 * 1024 * 1024,
  maxDepth: 64,
  maxResultBytes: 8 * 1024 * 1024,
  maxStreams: 10_000,
  maxOpenQuestions: 10_000,
  maxCalls: 4000,
  maxPendingBytes: 128 * 1024 * 1024,
  maxUnsentBytes: 128 * 1024 * 1024,
  maxProtocolValues: 10_000,
  maxTasks: 10_000,
  maxTaskBytes: 128 * 1024 * 1024,
};

export type Deadlines = Pick<Limits, 'timeoutMs' | 'maxTotalMs'>;

/** One finished call to a tool, whatever came of it. */
export interface ToolCallEvent extends Readonly<Pick<Caller, 'request' | 'auth'>> {
  /** The name that the caller asked for. */
  readonly name: string;
  /** `'local'`, or the name of the remote server. It is `undefined` when no tool has the name. */
  readonly source: string | undefined;
  /** Who called, as in `ToolContext`. */
  readonly callerId?: string;
  /** How the call came in. The app's own code and the bridges are `'process'`. */
  readonly via: 'http' | 'stdio' | 'process';
  /** The name and version that the MCP client reports, if the protocol carries them. They are not verified. */
  readonly client?: { readonly name: string; readonly version: string };
  /** As they were sent, before middleware and validation. */
  readonly arguments: unknown;
  readonly outcome: 'ok' | ToolErrorCode;
  /** What the caller got. Its `cause` is the original of a masked error. */
  readonly error?: ToolError;
  /** It includes any time spent waiting for the user's answer. */
  readonly durationMs: number;
}

/** How a call came in. */
export type Arrival = Pick<ToolCallEvent, 'via' | 'client'>;

/** What an event says about a call, besides its outcome. */
interface CallFacts {
  readonly name: string;
  readonly source: string | undefined;
  readonly args: unknown;
  readonly caller: Caller;
  /** Missing if the call ended before it was admitted. */
  readonly identity?: Identity;
  /** Default: from within the process. */
  readonly arrival?: Arrival;
  /** By `performance.now()`. Default: this moment. */
  readonly startedAt?: number;
}

/** The events of one app's calls. */
class CallEvents {
  readonly stream: Observable<ToolCallEvent>;
  private readonly subject = new Subject<ToolCallEvent>();

  constructor(
    log: Log,
    private readonly identities: Identities,
  ) {
    this.stream = new ForgivingObservable(this.subject, (error) =>
      logFailure(log, 'A subscriber of registry.calls$ failed', error),
    );
  }

  /** Whether anybody listens. If not, there is no need to gather a call's facts. */
  get observed(): boolean {
    return this.subject.observed;
  }

  report({ name, source, args, identity, arrival, startedAt, ...facts }: CallFacts, error?: ToolError): void {
    if (!this.observed) return;
    const caller = callerIn(facts.caller);
    this.subject.next({
      name,
      source,
      callerId: identity ? identity.id : this.idOf(caller),
      via: arrival?.via ?? 'process',
      request: caller.request,
      auth: caller.auth,
      ...(arrival?.client && { client: arrival.client }),
      // A client's long integers become text, since an audit log would fail to write a bigint as JSON.
      arguments:
        arrival && arrival.via !== 'process' && holdsScalar(args, isBigInt) ? toJson(args) : (args ?? {}),
      outcome: error?.code ?? 'ok',
      ...(error && { error }),
      durationMs: startedAt === undefined ? 0 : performance.now() - startedAt,
    });
  }

  complete(): void {
    this.subject.complete();
  }

  /** It never throws, so that a call which failed because of a faulty `server.identify` still gets its event. */
  private idOf(caller: Caller): string | undefined {
    return attempt(() => this.identities.of(caller).id);
  }
}

/**
 * An Observable whose subscribers may throw or reject, also behind `pipe`. RxJS would report that as an uncaught
 * exception, which ends the process. Here it goes to `onFailure`, and the subscriber gets the next value as usual.
 */
class ForgivingObservable<Value> extends Observable<Value> {
  constructor(
    source: Observable<Value>,
    private readonly onFailure: (error: unknown) => void,
  ) {
    super((subscriber) => source.subscribe(subscriber));
  }

  override pipe(...operators: OperatorFunction<never, unknown>[]): never {
    const piped = Reflect.apply(super.pipe, this, operators) as Observable<unknown>;
    return new ForgivingObservable(piped, this.onFailure) as never;
  }

  override subscribe(
    first?: Partial<Observer<Value>> | ((value: Value) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's own subscriber need not be wrapped, since it passes errors down the pipe.
    if (first instanceof Subscriber) return super.subscribe(first);
    const observer = typeof first === 'object' && first ? first : { next: first, error, complete };
    const safely = (step: () => unknown): void =>
      void new Promise((resolve) => resolve(step())).catch(this.onFailure);
    return super.subscribe({
      next: (value) => safely(() => observer.next?.(value)),
      error: (cause: unknown) =>
        safely(() => (observer.error ? observer.error(cause) : this.onFailure(cause))),
      complete: () => safely(() => observer.complete?.()),
    });
  }
}

const MAX_WARNINGS = 200;

/** A log that also keeps the warnings of an app's boot. */
class BootLog implements Log {
  readonly warnings = new Set<string>();
  private isBooting = true;

  /** Write to `plain` directly for a warning that must not be kept, as one that may quote a secret. */
  constructor(readonly plain: Log) {}

  log(message: string): void {
    this.plain.log(message);
  }

  warn(message: string): void {
    if (this.isBooting && this.warnings.size < MAX_WARNINGS) this.warnings.add(message);
    this.plain.warn(message);
  }

  error(...parts: Parameters<Log['error']>): void {
    this.plain.error(...parts);
  }

  endBoot(): void {
    this.isBooting = false;
  }
}
