import { BehaviorSubject, firstValueFrom, race, Subject, timer } from 'rxjs';
import type { Log } from '../../support/log.js';
import { asConnectionError, ConnectionError, explainToDeveloper } from '../connection.error.js';
import type { Connector } from '../connection/connector.js';
import { asNoCaller } from '../connection/no-caller.js';
import type { RemoteConnection } from '../connection/remote-connection.js';
import { HealthMonitor } from './health-monitor.js';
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
  | { is: 'ready'; connection: RemoteConnection; monitor: HealthMonitor; since: number }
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
  fault = new ConnectionError('unsent', 'it is still connecting');
  /** Faults since the server last proved sound. It sets the backoff. */
  private failures = 0;
  private phase: Phase = { is: 'new' };
  private readonly outcomes = new Subject<void>();
  private listWarning?: string;

  constructor(
    private readonly connector: Connector,
    private readonly catalog: RemoteCatalog,
    private readonly timing: Timing,
    private readonly log: Log,
  ) {}

  get connection(): RemoteConnection | undefined {
    return this.phase.is === 'ready' ? this.phase.connection : undefined;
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
      if (!attempt.signal.aborted) this.fail(asConnectionError(error));
    };
    const deadline = setTimeout(
      fail,
      limitMs,
      new ConnectionError('lost', `it gave no answer in ${limitMs} ms`),
    ).unref();
    asNoCaller(() => this.open(attempt.signal, limitMs)).then(() => clearTimeout(deadline), fail);
  }

  /** The link, after at most `ms` of waiting for the next attempt. All callers share that attempt. */
  async awaitConnection(ms: number): Promise<RemoteConnection | undefined> {
    const { phase } = this;
    if (phase.is === 'waiting' && phase.delay > HURRIED_MS) this.wait(HURRIED_MS, phase.since);
    if (phase.is === 'waiting' || phase.is === 'dialing')
      await firstValueFrom(race(this.outcomes, timer(ms)));
    return this.connection;
  }

  /** Gives a link up, unless that has happened already. */
  drop(connection: RemoteConnection, fault: ConnectionError): void {
    if (this.connection === connection) this.fail(fault);
  }

  /** The server has answered a call. */
  resetBackoff(): void {
    this.failures = 0;
  }

  scheduleHealthCheck(): void {
    asNoCaller(() => this.phase.is === 'ready' && this.phase.monitor.scheduleHealthCheck());
  }

  /** Reads the list again. A failure keeps the last good one. */
  async refresh(connection: RemoteConnection): Promise<ConnectionError | undefined> {
    try {
      await asNoCaller(() => this.catalog.refresh(connection));
      return (this.listWarning = undefined);
    } catch (error) {
      const fault = connection.crash ?? asConnectionError(error);
      if (fault.kind === 'unsent' || fault.kind === 'unauthorized') this.drop(connection, fault);
      else this.scheduleHealthCheck();
      const warning = `Its tools could not be listed, so the last list stays: ${explainToDeveloper(fault)}`;
      if (this.connection === connection && warning !== this.listWarning)
        this.log.warn((this.listWarning = warning));
      return fault;
    }
  }

  async close(): Promise<void> {
    this.fault = new ConnectionError('unsent', 'its connection was closed');
    this.enter({ is: 'closed' });
    this.announce('closed');
    await this.connector.disconnectAll();
  }

  private async open(signal: AbortSignal, limitMs: number): Promise<void> {
    const connection = await this.connector.open(signal, limitMs);
    if (signal.aborted) return;
    const monitor = new HealthMonitor(connection, this.timing.heartbeatMs, (fault) =>
      this.drop(connection, fault),
    );
    signal.addEventListener('abort', () => monitor.stop());
    connection.listener = {
      closed: (fault) => this.drop(connection, fault),
      troubled: () => monitor.scheduleHealthCheck(),
      toolsChanged: () => void this.refresh(connection),
    };
    await monitor.start();
    const fault = await this.refresh(connection);
    if (signal.aborted) return;
    if (connection.ending) throw connection.ending;
    // A server that answers is of use with its old list.
    if (fault && !(this.catalog.known && fault.kind === 'answered')) throw fault;
    this.enter({ is: 'ready', connection, monitor, since: performance.now() });
    this.announce('ready');
  }

  private fail(fault: ConnectionError): void {
    if (this.phase.is === 'ready' && performance.now() - this.phase.since > STABLE_MS) this.failures = 0;
    this.fault = fault;
    const waitsForPerson = fault.kind === 'unauthorized' && this.connector.http?.asksPerson;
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
      last.monitor.stop();
      last.connection.listener = undefined;
      void last.connection.drained().then(() => this.connector.disconnect(last.connection));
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
