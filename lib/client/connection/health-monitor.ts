import { METHOD_NOT_FOUND, type SubscriptionFilter } from '@modelcontextprotocol/client';
import { Backoff } from '../../support/backoff.js';
import { settlesWithin } from '../../support/waiting.js';
import { asConnectionError, ConnectionError } from './connection.error.js';
import type { RemoteConnection } from './remote-connection.js';

type Probe = 'ping' | 'list';

const MIN_GAP_MS = 1000;
const FIRST_LISTEN_DELAY_MS = 750;
const LONGEST_LISTEN_DELAY_MS = 45_000;

/**
 * Checks that a connection still works, and keeps its stream of change notifications open. A server that has forgotten
 * its session may say so with any status and in any words, so its errors are not interpreted. The connection counts as
 * broken once the server refuses a ping or a tool list, which have no arguments that could be at fault.
 */
export class HealthMonitor {
  private readonly heartbeatMs: number;
  private readonly heartbeat: NodeJS.Timeout;
  private nextCheck?: NodeJS.Timeout;
  private nextListen?: NodeJS.Timeout;
  private checkedAt = -Infinity;
  private checking?: Promise<ConnectionError | undefined>;
  private stopped = false;
  /** Whether the server has refused a call since the last check. */
  private wasCallRefused = false;
  /** The probe that this server is known to answer. */
  private workingProbe?: Probe;
  /** When the oldest unanswered probe was sent. */
  private silentSince?: number;

  constructor(
    private readonly connection: RemoteConnection,
    { heartbeatMs, isPerUser }: { heartbeatMs: number; isPerUser: boolean },
    private readonly onUnhealthy: (fault: ConnectionError) => void,
  ) {
    this.heartbeatMs = heartbeatMs;
    this.heartbeat = setInterval(() => {
      if (isPerUser && connection.pendingCalls.size === 0) return;
      if (performance.now() - connection.lastHeardAt >= heartbeatMs / 2) this.scheduleHealthCheck();
    }, heartbeatMs).unref();
  }

  /** Opens the notification stream of protocol 2026-07-28, and waits briefly for it so that no change is missed. */
  async start(): Promise<void> {
    const isModern = this.connection.client.getProtocolEra() === 'modern';
    if (!isModern || Object.keys(this.subscriptionFilter).length === 0) return;
    const backoff = new Backoff(FIRST_LISTEN_DELAY_MS, LONGEST_LISTEN_DELAY_MS, this.heartbeatMs);
    await settlesWithin(MIN_GAP_MS, this.listen(backoff));
  }

  /** Schedules one health check, however often it is called. */
  scheduleHealthCheck(): void {
    if (this.stopped || this.checking) return;
    this.nextCheck ??= setTimeout(() => void this.check(), this.untilNextCheckMs).unref();
  }

  /**
   * Finds out whether the server refused one call or refuses the whole connection, and resolves to the fault in the
   * second case. Checks are at least `MIN_GAP_MS` apart, so one that comes too soon is only scheduled.
   */
  async checkAfterRefusal(): Promise<ConnectionError | undefined> {
    if (this.checking || this.stopped) return this.checking;
    this.wasCallRefused = true;
    if (this.untilNextCheckMs === 0) return this.check();
    this.scheduleHealthCheck();
    return undefined;
  }

  /** Resolves to an error if the connection is unusable, and otherwise to `undefined`. */
  async probe(kind: Probe): Promise<ConnectionError | undefined> {
    const { client } = this.connection;
    const timeout = this.heartbeatMs;
    const sentAt = performance.now();
    try {
      if (kind === 'list') await client.listPage(undefined, timeout);
      else
        await (client.getProtocolEra() === 'modern'
          ? client.discover({ timeout })
          : client.ping({ timeout }));
      // If this check listed tools because a call was refused, it tells us nothing about ping support.
      if (!this.wasCallRefused) this.workingProbe ??= kind;
      return undefined;
    } catch (error) {
      const { code } = error as { code?: unknown };
      if (code === 'REQUEST_TIMEOUT') return this.faultAfterTimeout(sentAt);
      const fault = asConnectionError(error);
      // Both errors show that the server is there. But if it no longer knows a method that it has answered before, it
      // has lost the session.
      const lacksMethod = code === METHOD_NOT_FOUND && !(kind === 'list' && client.hasListed);
      if (lacksMethod || fault.status === 429) return undefined;
      // Closing a stream that all calls share would end the calls that the server is still working on.
      const mustStayOpen =
        fault.kind === 'answered' && this.connection.sharesOneStream && this.isWorking(sentAt);
      return mustStayOpen ? undefined : fault;
    }
  }

  stop(): void {
    this.stopped = true;
    clearInterval(this.heartbeat);
    clearTimeout(this.nextCheck);
    clearTimeout(this.nextListen);
  }

  private get subscriptionFilter(): SubscriptionFilter {
    const { client, options } = this.connection;
    const lists = options.contentChanges
      ? (['tools', 'resources', 'prompts'] as const)
      : (['tools'] as const);
    const announced = lists.filter((list) => client.getServerCapabilities()?.[list]?.listChanged);
    return Object.fromEntries(announced.map((list) => [`${list}ListChanged`, true]));
  }

  private get untilNextCheckMs(): number {
    return Math.max(this.checkedAt + Math.min(MIN_GAP_MS, this.heartbeatMs) - performance.now(), 0);
  }

  private check(): Promise<ConnectionError | undefined> {
    clearTimeout(this.nextCheck);
    this.nextCheck = undefined;
    this.checkedAt = performance.now();
    return (this.checking = this.findFault().then((fault) => {
      this.checking = undefined;
      this.wasCallRefused = false;
      if (fault && !this.stopped) this.onUnhealthy(fault);
      return fault;
    }));
  }

  private async findFault(): Promise<ConnectionError | undefined> {
    // Some servers answer a ping outside of any session, so only a list shows that calls can work.
    if (this.wasCallRefused && this.connection.client.hasListed) return this.probe('list');
    const first = this.workingProbe ?? 'ping';
    const fault = await this.probe(first);
    // Some servers ignore a ping or fail on it, so try a tool list before giving up on the server.
    const mayStillWork = !this.workingProbe || fault?.kind === 'answered' || fault?.kind === 'refused';
    return fault && first === 'ping' && mayStillWork && !this.stopped ? this.probe('list') : fault;
  }

  /**
   * Decides whether a probe that timed out means a dead server. One that handles a request at a time cannot answer
   * while it works, so it counts as alive as long as a call from before the probe is pending.
   */
  private faultAfterTimeout(sentAt: number): ConnectionError | undefined {
    const { lastHeardAt, busyUntil = 0 } = this.connection;
    if (lastHeardAt > sentAt || busyUntil > performance.now()) return undefined;
    if (this.silentSince === undefined || lastHeardAt > this.silentSince) this.silentSince = sentAt;
    return this.isWorking(this.silentSince)
      ? undefined
      : new ConnectionError('lost', 'it has stopped answering');
  }

  private isWorking(since: number): boolean {
    return this.connection.pendingCalls.where(({ startedAt }) => startedAt <= since).length > 0;
  }

  /** Opens the notification stream, and opens it again whenever it ends. */
  private async listen(backoff: Backoff): Promise<void> {
    const listenAgain = (): void => {
      if (this.stopped) return;
      this.scheduleHealthCheck();
      this.nextListen = setTimeout(() => void this.listen(backoff), backoff.nextDelayMs()).unref();
    };
    try {
      const { closed } = await this.connection.client.listen(this.subscriptionFilter);
      const openedAt = performance.now();
      // The server may have announced a change while there was no stream.
      if (backoff.failures > 0) this.connection.listener?.changeAnnounced();
      void closed.then(() => {
        backoff.resetIfStable(openedAt);
        listenAgain();
      });
    } catch {
      listenAgain();
    }
  }
}
