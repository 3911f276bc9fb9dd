import { randomUUID } from 'node:crypto';
import {
  filter,
  Observable,
  type Observer,
  type OperatorFunction,
  Subject,
  Subscriber,
  type Subscription,
} from 'rxjs';
import { Slots } from '../support/collections.js';

import { holdsScalar, isBigInt, toJson } from '../support/json.js';
import { type Log, logFailure } from '../support/log.js';
import type { Caller } from './call.types.js';
import { callerIn } from './caller.js';
import type { Identities, Identity } from './identity.js';
import type { ToolError, ToolErrorCode } from './tool.error.js';

/**
 * One finished use of a tool, a resource or a prompt, with the outcome that the caller got.
 *
 * A call to an unknown or hidden tool has an event, and so has one that a scope or a guard refuses. A call
 * that asks questions has one event, and a tool that another tool calls has its own. If a tool ends a round
 * with the SDK's own `inputRequired`, only its last round has an event.
 */
export interface CallEvent extends Readonly<Pick<Caller, 'request' | 'auth'>> {
  /** A UUID. For a job, it is the id of its task. */
  readonly id: string;
  readonly kind: 'tool' | 'resource' | 'prompt';
  /**
   * The name that the caller asked for. For a resource, it is the URI or the URI template. A remote resource
   * or prompt has its server's own URI or name.
   */
  readonly name: string;
  /** `'local'`, or the name of the remote server. It is `undefined` when nothing has the name. */
  readonly source: string | undefined;
  /** Who called, as in `ToolContext`. */
  readonly callerId?: string;
  /** How the call came in. The app's own code and the bridges are `'process'`. */
  readonly via: 'http' | 'stdio' | 'process';
  /**
   * The name and version that the MCP client reports. They are not verified, and a 2025 client over HTTP
   * sends none with a call.
   */
  readonly client?: { readonly name: string; readonly version: string };
  /**
   * As they were sent, before middleware and validation. They may hold anything, secrets too. For a resource
   * template, they are its variables.
   */
  readonly arguments: unknown;
  /** The user's answer to the tool's `confirm`. It is missing if they were not asked, or gave none. */
  readonly confirmed?: boolean;
  readonly outcome: 'ok' | ToolErrorCode;
  /** What the caller got. Its `cause` is the original of a masked error. */
  readonly error?: ToolError;
  /** It includes any time spent waiting for the user's answer. */
  readonly durationMs: number;
}

/** One finished call to a tool. */
export interface ToolCallEvent extends CallEvent {
  readonly kind: 'tool';
}

/** How a call came in. */
export type Arrival = Pick<CallEvent, 'via' | 'client'>;

/** What a call was for. */
export type EventSubject = Pick<CallEvent, 'kind' | 'name'>;

/** What an event says about a call, besides its outcome. */
interface CallFacts extends EventSubject, Pick<CallEvent, 'confirmed'> {
  /** Default: a new one. */
  readonly id?: string;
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
export class CallEvents {
  readonly all$: Observable<CallEvent>;
  readonly ofTools$: Observable<ToolCallEvent>;
  private readonly subject = new Subject<CallEvent>();
  /** The subscribers that have returned a promise, until it settles. */
  private readonly unfinished = new Slots<true>();

  constructor(
    log: Log,
    private readonly identities: Identities,
  ) {
    this.all$ = new ForgivingObservable(this.subject, (step) => {
      const slot = this.unfinished.add(true);
      void new Promise((resolve) => resolve(step()))
        .catch((error: unknown) =>
          logFailure(log, 'A subscriber of registry.calls$ or events$ failed', error),
        )
        .then(() => this.unfinished.delete(slot));
    });
    this.ofTools$ = this.all$.pipe(filter((event): event is ToolCallEvent => event.kind === 'tool'));
  }

  /** Whether anybody listens. If not, there is no need to gather a call's facts. */
  get observed(): boolean {
    return this.subject.observed;
  }

  report(facts: CallFacts, error?: ToolError): void {
    if (!this.observed) return;
    const { id = randomUUID(), kind, name, source, args, identity, confirmed, arrival, startedAt } = facts;
    const caller = callerIn(facts.caller);
    this.subject.next({
      id,
      kind,
      name,
      source,
      callerId: identity ? identity.id : this.identities.idOf(caller),
      via: arrival?.via ?? 'process',
      request: caller.request,
      auth: caller.auth,
      ...(arrival?.client && { client: arrival.client }),
      // A client's long integers become text, since an audit log would fail to write a bigint as JSON.
      arguments:
        arrival && arrival.via !== 'process' && holdsScalar(args, isBigInt) ? toJson(args) : (args ?? {}),
      ...(confirmed !== undefined && { confirmed }),
      outcome: error?.code ?? 'ok',
      ...(error && { error }),
      durationMs: startedAt === undefined ? 0 : performance.now() - startedAt,
    });
  }

  /** Resolves when the subscribers have dealt with the events so far. */
  whenHandled(): Promise<void> {
    return this.unfinished.whenEmpty();
  }

  complete(): void {
    this.subject.complete();
  }
}

/**
 * An Observable whose subscribers may throw or reject, also behind `pipe`. RxJS would report that as an uncaught
 * exception, which ends the process. Here `safely` runs each, and the subscriber gets the next value as usual.
 */
class ForgivingObservable<Value> extends Observable<Value> {
  constructor(
    source: Observable<Value>,
    private readonly safely: (step: () => unknown) => void,
  ) {
    super((subscriber) => source.subscribe(subscriber));
  }

  override pipe(...operators: OperatorFunction<never, unknown>[]): never {
    const piped = Reflect.apply(super.pipe, this, operators) as Observable<unknown>;
    return new ForgivingObservable(piped, this.safely) as never;
  }

  override subscribe(
    first?: Partial<Observer<Value>> | ((value: Value) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's own subscriber need not be wrapped, since it passes errors down the pipe.
    if (first instanceof Subscriber) return super.subscribe(first);
    const observer = typeof first === 'object' && first ? first : { next: first, error, complete };
    const { safely } = this;
    return super.subscribe({
      next: (value) => safely(() => observer.next?.(value)),
      error: (cause: unknown) =>
        safely(() => (observer.error ? observer.error(cause) : Promise.reject(cause as Error))),
      complete: () => safely(() => observer.complete?.()),
    });
  }
}
