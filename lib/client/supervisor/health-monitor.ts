import { settlesWithin } from '../../support/waiting.js';
import { asConnectionError, ConnectionError, suggestsOtherServer } from '../connection.error.js';
import type { RemoteConnection } from '../connection/remote-connection.js';

type Probe = 'ping' | 'list';

const MIN_GAP_MS = 1000;

/** Keeps an eye on a link: that its server still answers, and that change notices still have a way in. */
export class HealthMonitor {
  private readonly beat: NodeJS.Timeout;
  private nextCheck?: NodeJS.Timeout;
  private nextListen?: NodeJS.Timeout;
  private checkedAt = -Infinity;
  private checking = false;
  private stopped = false;
  /** The probe that this server is known to answer. */
  private answers?: Probe;
  /** When the first ping went out that has had no answer. */
  private silentSince?: number;

  constructor(
    private readonly connection: RemoteConnection,
    private readonly heartbeatMs: number,
    private readonly onDead: (fault: ConnectionError) => void,
  ) {
    this.beat = setInterval(() => {
      if (performance.now() - connection.lastHeardAt >= heartbeatMs / 2) this.scheduleHealthCheck();
    }, heartbeatMs).unref();
  }

  /** Opens the stream of notices that protocol 2026-07-28 needs, and waits briefly so that none is missed. */
  async start(): Promise<void> {
    const { client } = this.connection;
    if (client.getProtocolEra() !== 'modern' || !client.getServerCapabilities()?.tools?.listChanged) return;
    await settlesWithin(MIN_GAP_MS, this.listen(0));
  }

  /** Asks for a check soon. Any number of reasons make one. */
  scheduleHealthCheck(): void {
    if (this.stopped || this.checking) return;
    const wait = this.checkedAt + Math.min(MIN_GAP_MS, this.heartbeatMs) - performance.now();
    this.nextCheck ??= setTimeout(() => void this.check(), Math.max(wait, 0)).unref();
  }

  stop(): void {
    this.stopped = true;
    clearInterval(this.beat);
    clearTimeout(this.nextCheck);
    clearTimeout(this.nextListen);
  }

  private async check(): Promise<void> {
    this.nextCheck = undefined;
    this.checking = true;
    this.checkedAt = performance.now();
    let fault = await this.probe(this.answers ?? 'ping');
    // Some servers ignore a ping, or choke on it.
    if (fault && !this.answers && !this.stopped) fault = await this.probe('list');
    this.checking = false;
    if (fault && !this.stopped) this.onDead(fault);
  }

  /** Resolves to a fault that shows the link to be of no more use. */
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
      this.answers = kind;
      return undefined;
    } catch (error) {
      if ((error as { code?: unknown }).code === 'REQUEST_TIMEOUT') return this.silence(sentAt);
      const fault = asConnectionError(error);
      // An error or a rate limit shows that the server is there.
      const isThere = fault.kind === 'answered' || (fault.kind === 'refused' && !suggestsOtherServer(fault));
      return isThere ? undefined : fault;
    }
  }

  /** A server that does one thing at a time is silent while it works, so the calls before the ping get their time. */
  private silence(sentAt: number): ConnectionError | undefined {
    const { lastHeardAt, busyUntil = 0, pendingCalls } = this.connection;
    if (lastHeardAt > sentAt || busyUntil > performance.now()) return undefined;
    if (this.silentSince === undefined || lastHeardAt > this.silentSince) this.silentSince = sentAt;
    const since = this.silentSince;
    const isWorking = pendingCalls.where(({ startedAt }) => startedAt <= since).length > 0;
    return isWorking ? undefined : new ConnectionError('lost', 'it has stopped answering');
  }

  private async listen(failures: number): Promise<void> {
    const again = (count: number): void => {
      if (this.stopped) return;
      this.scheduleHealthCheck();
      const delay = Math.min(MIN_GAP_MS * 2 ** count, 60_000) * (0.25 + Math.random() / 2);
      this.nextListen = setTimeout(() => void this.listen(count + 1), delay).unref();
    };
    try {
      const { closed } = await this.connection.client.listen({ toolsListChanged: true });
      const openedAt = performance.now();
      void closed.then(() => again(performance.now() - openedAt > this.heartbeatMs ? 0 : failures));
      if (failures > 0) this.connection.listener?.toolsChanged();
    } catch {
      again(failures);
    }
  }
}
