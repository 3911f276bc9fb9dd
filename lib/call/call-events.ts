import { type Observable, Subject } from 'rxjs';
import { ForgivingObservable } from '../support/forgiving-observable.js';
import { type Log, logFailure } from '../support/log.js';
import type { Caller } from './call.types.js';
import { callerIn } from './caller.js';
import type { Identities, Identity } from './identity.js';
import type { ToolError, ToolErrorCode } from './tool.error.js';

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
  /** What the MCP client says that it is, where the protocol tells. Nothing vouches for it. */
  readonly client?: { readonly name: string; readonly version: string };
  /** As they were sent, before middleware and validation. */
  readonly arguments: unknown;
  readonly outcome: 'ok' | ToolErrorCode;
  /** What the caller got. Its `cause` is the original of a masked error. */
  readonly error?: ToolError;
  /** The time for which a question was open counts too. */
  readonly durationMs: number;
}

/** How a call came in. */
export type Arrival = Pick<ToolCallEvent, 'via' | 'client'>;

/** What there is to say of a call besides its outcome. */
export interface CallFacts {
  readonly name: string;
  readonly source: string | undefined;
  readonly args: unknown;
  readonly caller: Caller;
  /** Missing if the caller was not let in. */
  readonly identity?: Identity;
  /** Default: from within the process. */
  readonly arrival?: Arrival;
  /** By `performance.now()`. Default: this moment. */
  readonly startedAt?: number;
}

/** The events of one app's calls. */
export class CallEvents {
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
      arguments: args ?? {},
      outcome: error?.code ?? 'ok',
      ...(error && { error }),
      durationMs: startedAt === undefined ? 0 : performance.now() - startedAt,
    });
  }

  complete(): void {
    this.subject.complete();
  }

  /** A call that has failed because of a faulty `server.identify` still has its event. */
  private idOf(caller: Caller): string | undefined {
    try {
      return this.identities.of(caller).id;
    } catch {
      return undefined;
    }
  }
}
