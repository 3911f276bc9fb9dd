import { settlesWithin } from '../../support/waiting.js';
import { asConnectionError, ConnectionError, suggestsOtherServer } from '../connection.error.js';
import type { RemoteConnection } from '../connection/remote-connection.js';

type Probe = 'ping' | 'list';

const MIN_GAP_MS = 1000;

/** Checks that the server of a connection still answers, and keeps its stream of change notifications open. */
export class HealthMonitor {
  private readonly heartbeat: NodeJS.Timeout;
  private nextCheck?: NodeJS.Timeout;
  private nextListen?: NodeJS.Timeout;
  private checkedAt = -Infinity;
  private checking = false;
  private stopped = false;
  /** The probe that this server is known to answer. */
  private workingProbe?: Probe;
  /** When the oldest unanswered probe was sent. */
  private silentSince?: number;

  constructor(
    private readonly connection: RemoteConnection,
    private readonly heartbeatMs: number,
    private readonly onUnhealthy: (fault: ConnectionError) => void,
  ) {
    this.heartbeat = setInterval(() => {
      if (performance.now() - connection.lastHeardAt >= heartbeatMs / 2) this.scheduleHealthCheck();
    }, heartbeatMs).unref();
  }

  /**
   * Opens the notification stream that protocol 2026-07-28 needs. Waits briefly for it, so that no change is
   * missed.
   */
  async start(): Promise<void> {
    const { client } = this.connection;
    if (client.getProtocolEra() !== 'modern' || !client.getServerCapabilities()?.tools?.listChanged) return;
    await settlesWithin(MIN_GAP_MS, this.listen(0));
  }

  /** Schedules one health check, however often it is called. */
  scheduleHealthCheck(): void {
    if (this.stopped || this.checking) return;
    const wait = this.checkedAt + Math.min(MIN_GAP_MS, this.heartbeatMs) - performance.now();
    this.nextCheck ??= setTimeout(() => void this.check(), Math.max(wait, 0)).unref();
  }

  stop(): void {
    this.stopped = true;
    clearInterval(this.heartbeat);
    clearTimeout(this.nextCheck);
    clearTimeout(this.nextListen);
  }

  private async check(): Promise<void> {
    this.nextCheck = undefined;
    this.checking = true;
    this.checkedAt = performance.now();
    let fault = await this.probe(this.workingProbe ?? 'ping');
    // Some servers ignore a ping or fail on it, so try a tool list before giving up on the server.
    if (fault && !this.workingProbe && !this.stopped) fault = await this.probe('list');
    this.checking = false;
    if (fault && !this.stopped) this.onUnhealthy(fault);
  }

  /** Resolves to an error if the connection is unusable, and otherwise to `undefined`. */
  private async probe(kind: Probe): Promise<ConnectionError | undefined> {
    const { client } = this.connection;
    const timeout = this.heartbeatMs;
    const sentAt = performance.now();
    try {
      if (kind === 'list') await client.listPage(undefined, timeout);
      else
        await (client.getProtocolEra() === 'modern'
          ? client.discover({ timeout })
          : client.ping({ timeout }));
      this.workingProbe = kind;
      return undefined;
    } catch (error) {
      if ((error as { code?: unknown }).code === 'REQUEST_TIMEOUT') return this.faultAfterTimeout(sentAt);
      const fault = asConnectionError(error);
      // An error or a rate limit shows that the server is there.
      const isAlive = fault.kind === 'answered' || (fault.kind === 'refused' && !suggestsOtherServer(fault));
      return isAlive ? undefined : fault;
    }
  }

  /**
   * Decides whether a probe that timed out means a dead server. One that handles a request at a time cannot answer
   * while it works, so it counts as alive as long as a call from before the probe is pending.
   */
  private faultAfterTimeout(sentAt: number): ConnectionError | undefined {
    const { lastHeardAt, busyUntil = 0, pendingCalls } = this.connection;
    if (lastHeardAt > sentAt || busyUntil > performance.now()) return undefined;
    if (this.silentSince === undefined || lastHeardAt > this.silentSince) this.silentSince = sentAt;
    const since = this.silentSince;
    const isWorking = pendingCalls.where(({ startedAt }) => startedAt <= since).length > 0;
    return isWorking ? undefined : new ConnectionError('lost', 'it has stopped answering');
  }

  private async listen(failures: number): Promise<void> {
    const listenAgain = (count: number): void => {
      if (this.stopped) return;
      this.scheduleHealthCheck();
      const delay = Math.min(MIN_GAP_MS * 2 ** count, 60_000) * (0.25 + Math.random() / 2);
      this.nextListen = setTimeout(() => void this.listen(count + 1), delay).unref();
    };
    try {
      const { closed } = await this.connection.client.listen({ toolsListChanged: true });
      const openedAt = performance.now();
      void closed.then(() => listenAgain(performance.now() - openedAt > this.heartbeatMs ? 0 : failures));
      if (failures > 0) this.connection.listener?.toolsChanged();
    } catch {
      listenAgain(failures);
    }
  }
}
