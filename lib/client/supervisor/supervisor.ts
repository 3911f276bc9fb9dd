import { BehaviorSubject, firstValueFrom, race, Subject, timer } from 'rxjs';
import type { Log } from '../../tool/runtime.js';
import { asFault, explainToDeveloper, Fault } from '../fault.js';
import type { Dialer } from '../link/dialer.js';
import type { Link } from '../link/link.js';
import { LinkWatch } from './link-watch.js';
import { asNoCaller } from '../link/no-caller.js';
import type { RemoteCatalog } from './remote-catalog.js';

/** Where a remote server's connection stands. `unauthorized` waits for `McpConnections.finishAuth`. */
export type McpServerState = 'connecting' | 'ready' | 'reconnecting' | 'unauthorized' | 'closed';

/**
 * ```
 * dialing ─► ready ─► waiting ─► dialing …        any ─► closed
 *    └─────────┴────► unauthorized ─► dialing
 * ```
 */
type Phase =
  | { is: 'dialing'; attempt: AbortController }
  | { is: 'ready'; link: Link; watch: LinkWatch; since: number }
  | { is: 'waiting'; timer: NodeJS.Timeout; since: number; delay: number }
  | { is: 'new' | 'unauthorized' | 'closed' };

export interface Timing {
  readonly heartbeatMs: number;
  /** How long the first attempt may take. Later ones get more. */
  readonly attemptMs: number;
}

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 30_000;
/** The longest backoff while a caller is waiting. */
const HURRIED_MS = 1000;
const MAX_ATTEMPT_MS = 120_000;
/** A link that held this long was no part of a crash loop. */
const STABLE_MS = 10_000;

/** Keeps one server connected. */
export class Supervisor {
  readonly state$ = new BehaviorSubject<McpServerState>('connecting');
  /** Why the server is not ready. */
  fault = new Fault('unsent', 'it is still connecting');
  /** Faults since the server last proved sound. It sets the backoff. */
  private failures = 0;
  private phase: Phase = { is: 'new' };
  private readonly outcomes = new Subject<void>();
  private listWarning?: string;

  constructor(
    private readonly dialer: Dialer,
    private readonly catalog: RemoteCatalog,
    private readonly timing: Timing,
    private readonly log: Log,
  ) {}

  get link(): Link | undefined {
    return this.phase.is === 'ready' ? this.phase.link : undefined;
  }

  /** Starts an attempt, unless one is under way or needless. */
  connect(): void {
    if (['dialing', 'ready', 'closed'].includes(this.phase.is)) return;
    const attempt = new AbortController();
    this.enter({ is: 'dialing', attempt });
    const limitMs = Math.max(
      this.timing.attemptMs,
      Math.min(this.timing.attemptMs * 2 ** this.failures, MAX_ATTEMPT_MS),
    );
    const fail = (error: unknown): void => {
      clearTimeout(deadline);
      if (!attempt.signal.aborted) this.fail(asFault(error));
    };
    const deadline = setTimeout(
      fail,
      limitMs,
      new Fault('lost', `it gave no answer in ${limitMs} ms`),
    ).unref();
    asNoCaller(() => this.open(attempt.signal, limitMs)).then(() => clearTimeout(deadline), fail);
  }

  /** The link, after at most `ms` of waiting for the next attempt. All callers share that attempt. */
  async awaitLink(ms: number): Promise<Link | undefined> {
    const { phase } = this;
    if (phase.is === 'waiting' && phase.delay > HURRIED_MS) this.wait(HURRIED_MS, phase.since);
    if (phase.is === 'waiting' || phase.is === 'dialing')
      await firstValueFrom(race(this.outcomes, timer(ms)));
    return this.link;
  }

  /** Gives a link up, unless that has happened already. */
  drop(link: Link, fault: Fault): void {
    if (this.link === link) this.fail(fault);
  }

  /** The server has answered a call. */
  trust(): void {
    this.failures = 0;
  }

  suspect(): void {
    asNoCaller(() => this.phase.is === 'ready' && this.phase.watch.suspect());
  }

  /** Reads the list again. A failure keeps the last good one. */
  async refresh(link: Link): Promise<Fault | undefined> {
    try {
      await asNoCaller(() => this.catalog.refresh(link));
      return (this.listWarning = undefined);
    } catch (error) {
      const fault = link.crash ?? asFault(error);
      if (fault.kind === 'unsent' || fault.kind === 'unauthorized') this.drop(link, fault);
      else this.suspect();
      const warning = `Its tools could not be listed, so the last list stays: ${explainToDeveloper(fault)}`;
      if (this.link === link && warning !== this.listWarning) this.log.warn((this.listWarning = warning));
      return fault;
    }
  }

  async close(): Promise<void> {
    this.fault = new Fault('unsent', 'its connection was closed');
    this.enter({ is: 'closed' });
    this.announce('closed');
    await this.dialer.hangUpAll();
  }

  private async open(signal: AbortSignal, limitMs: number): Promise<void> {
    const link = await this.dialer.dial(signal, limitMs);
    if (signal.aborted) return;
    const watch = new LinkWatch(link, this.timing.heartbeatMs, (fault) => this.drop(link, fault));
    signal.addEventListener('abort', () => watch.stop());
    link.listener = {
      closed: (fault) => this.drop(link, fault),
      troubled: () => watch.suspect(),
      toolsChanged: () => void this.refresh(link),
    };
    await watch.start();
    const fault = await this.refresh(link);
    if (signal.aborted) return;
    if (link.ending) throw link.ending;
    // A server that answers is of use with its old list.
    if (fault && !(this.catalog.known && fault.kind === 'answered')) throw fault;
    this.enter({ is: 'ready', link, watch, since: performance.now() });
    this.announce('ready');
  }

  private fail(fault: Fault): void {
    if (this.phase.is === 'ready' && performance.now() - this.phase.since > STABLE_MS) this.failures = 0;
    this.fault = fault;
    const waitsForPerson = fault.kind === 'unauthorized' && this.dialer.http?.asksPerson;
    if (waitsForPerson) this.enter({ is: 'unauthorized' });
    else
      this.wait(
        Math.min(FIRST_DELAY_MS * 2 ** this.failures++, LONGEST_DELAY_MS) * (0.5 + Math.random() / 2),
      );
    this.announce(waitsForPerson ? 'unauthorized' : 'reconnecting');
  }

  private wait(delay: number, since = performance.now()): void {
    const retry = setTimeout(() => this.connect(), Math.max(since + delay - performance.now(), 0)).unref();
    this.enter({ is: 'waiting', timer: retry, since, delay });
  }

  /** The one place where the phase changes, and where what the last one held is let go. */
  private enter(next: Phase): void {
    const last = this.phase;
    this.phase = next;
    if (next.is !== 'ready') this.catalog.suspend();
    if (last.is === 'waiting') clearTimeout(last.timer);
    if (last.is === 'dialing' && next.is !== 'ready') last.attempt.abort();
    if (last.is === 'ready') {
      last.watch.stop();
      last.link.listener = undefined;
      void last.link.drained().then(() => this.dialer.hangUp(last.link));
    }
  }

  private announce(state: McpServerState): void {
    if (state !== this.state$.value) {
      if (state === 'ready')
        this.log.log(`It is ready, with ${this.catalog.getToolCallbacks().length} tools.`);
      else if (state !== 'closed') this.log.warn(`It is ${state}: ${explainToDeveloper(this.fault)}`);
      this.state$.next(state);
    }
    this.outcomes.next();
  }
}
