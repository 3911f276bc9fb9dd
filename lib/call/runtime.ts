import { Slots } from '../support/collections.js';
import { KeptLog } from '../support/kept-log.js';
import type { Log } from '../support/log.js';
import { type Holder, Share, SharedLimit } from '../support/shared-limit.js';
import { settlesWithin } from '../support/waiting.js';
import type { ActAs } from './app-credential.js';
import type { Caller } from './call.types.js';
import { CallEvents } from './call-events.js';
import { type Identify, Identities, type Identity } from './identity.js';
import type { KeptResults } from './kept-results.js';
import { ShutDown, ToolError } from './tool.error.js';

/** A running call, as the shutdown or a revocation sees it. */
interface Abortable {
  readonly operation: { readonly displayName: string };
  readonly options: Caller;
  readonly identity: Identity;
  abort(error: ToolError): void;
}

/** How an app learns who is calling. */
interface CallerRules {
  readonly identify?: Identify;
  /** Whether the HTTP endpoints need an OAuth token, by `server.auth` or the app's own sign-in. */
  readonly needsToken?: boolean;
  readonly actAs?: ActAs;
}

/** What the calls of one app share: its limits, its log, its rules of identity and its events. */
export class Runtime {
  readonly calls = new Slots<Abortable>();
  /** `limits.maxCalls` */
  readonly places: SharedLimit;
  /** The large results that are in memory as objects. They may take half as much as `limits.maxPendingBytes`. */
  readonly resultBytes: SharedLimit;
  readonly events: CallEvents;
  private readonly questions: SharedLimit;
  readonly log: KeptLog;
  readonly identities: Identities;
  readonly needsToken: boolean;
  readonly actAs?: ActAs;
  /** Whether a token that was accepted earlier has been revoked since. Only the app's own sign-in sets it. It never rejects. */
  isRevoked?: (auth: Pick<NonNullable<Caller['auth']>, 'extra'> | undefined) => Promise<boolean | 'unknown'>;
  /** Set by the feature that keeps them. */
  keptResults?: KeptResults;
  /** Set by the feature that keeps them. */
  approvals?: object;

  constructor(
    readonly limits: Limits,
    log: Log,
    callers: CallerRules = {},
  ) {
    this.needsToken = callers.needsToken ?? false;
    this.actAs = callers.actAs;
    this.places = new SharedLimit(limits.maxCalls);
    this.resultBytes = new SharedLimit(limits.maxPendingBytes / 2);
    this.questions = new SharedLimit(limits.maxOpenQuestions);
    this.log = new KeptLog(log);
    this.identities = new Identities(callers, this.log);
    this.events = new CallEvents(this.log, this.identities);
  }

  /** Takes a place in `limits.maxOpenQuestions`, or throws. Resize it to 0 when the question is over. */
  openQuestion({ displayName }: { displayName: string }, asked: Holder): Share {
    const place = new Share(this.questions, asked);
    if (place.tryResize(1)) return place;
    throw new ToolError(
      `${displayName} has to ask the user, and the server has no room within its limit of ${this.questions.limit} open questions. It is safe to try again later.`,
      { code: 'UNAVAILABLE' },
    );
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
  /**
   * How long a call may take in all, progress and questions included, unless its own `timeoutMs` is longer.
   * Default: 30 min.
   */
  maxTotalMs: number;
  /**
   * How long `app.close()` waits for running calls to finish and send their results. Jobs, `onToolCall` and
   * the subscribers of `calls$` that return a promise get the same time. If the calls use it all up, those
   * listeners get two seconds more. Default: 10 s.
   */
  shutdownMs: number;
  /**
   * The size of one MCP request. A larger one gets a 413, or a JSON-RPC error over stdio. Default: 4 MiB.
   */
  maxRequestBytes: number;
  /** How deeply JSON may nest. Default: 64. */
  maxDepth: number;
  /** How many calls may be nested in one another. Default: 32. */
  maxCallDepth: number;
  /**
   * The size of one result, as JSON. A larger error keeps its code and the start of its message. Default: 8
   * MiB.
   */
  maxResultBytes: number;
  /**
   * How many notification streams one process holds open. Their subscriptions count against
   * `maxPendingBytes`. A stream that falls behind by more than one result and 1 MiB is disconnected. Default:
   * 10,000.
   */
  maxStreams: number;
  /** How many jobs and calls of MCP clients may wait for an answer from their user. Default: 10,000. */
  maxOpenQuestions: number;
  /**
   * How many calls of MCP clients may run at once, including those that come through FastMCP or SDK v1.
   * Nested calls count from the third level on, whoever began them. A call over the limit fails with
   * `UNAVAILABLE`. Default: 4,000.
   */
  maxCalls: number;
  /**
   * How much memory the requests in progress may take in all, once parsed. A request that does not fit gets a
   * 503, or a JSON-RPC error over stdio. A request that is alone always gets in, and so does an HTTP body of
   * up to 1 KiB. Default: 128 MiB.
   *
   * Large results of routes, tools and polled tasks may take half this much as objects. Beyond that they
   * wait, and callers take turns. One result counts as at most half of that room, and so do all of one
   * caller's results together, so two of the largest can be in memory at once.
   */
  maxPendingBytes: number;
  /**
   * How much output may wait for clients that are slow to read it. Past the limit, clients that have been
   * behind for two seconds are disconnected with a warning, the longest behind first. At twice the limit,
   * they do not get those two seconds. Default: 128 MiB.
   *
   * A stdio client cannot reconnect, so it is never disconnected. At half the limit, its requests are no
   * longer read. Past the limit, notifications are dropped, and a result becomes an error that says so.
   */
  maxUnsentBytes: number;
  /** How many JSON values a request may have besides a tool's arguments. Default: 10,000. */
  maxProtocolValues: number;
  /** How many tasks are kept in memory, or may wait in Redis. Default: 10,000. */
  maxTasks: number;
  /**
   * How much memory the tasks may take with their results, if they are kept in memory. On Redis, its
   * `maxmemory` is the limit instead. Default: 128 MiB.
   */
  maxTaskBytes: number;
}

export const DEFAULT_LIMITS: Limits = {
  timeoutMs: 60_000,
  maxTotalMs: 30 * 60_000,
  shutdownMs: 10_000,
  maxRequestBytes: 4 * 1024 * 1024,
  maxDepth: 64,
  maxCallDepth: 32,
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
