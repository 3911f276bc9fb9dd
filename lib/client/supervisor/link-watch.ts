import { ignore, within } from '../../tool/waiting.js';
import { asFault, Fault } from '../fault.js';
import type { Link } from '../link/link.js';

const MIN_GAP_MS = 1000;

/** Keeps an eye on a link: that its server still answers, and that change notices still have a way in. */
export class LinkWatch {
  private readonly beat: NodeJS.Timeout;
  private nextCheck?: NodeJS.Timeout;
  private nextListen?: NodeJS.Timeout;
  private checkedAt = -Infinity;
  private checking = false;
  private stopped = false;
  /** When the first ping went out that has had no answer. */
  private silentSince?: number;

  constructor(
    private readonly link: Link,
    private readonly heartbeatMs: number,
    private readonly onDead: (fault: Fault) => void,
  ) {
    this.beat = setInterval(() => {
      if (performance.now() - link.lastHeardAt >= heartbeatMs / 2) this.suspect();
    }, heartbeatMs).unref();
  }

  /** Opens the stream of notices that protocol 2026-07-28 needs, and waits briefly so that none is missed. */
  async start(): Promise<void> {
    const { client } = this.link;
    if (client.getProtocolEra() !== 'modern' || !client.getServerCapabilities()?.tools?.listChanged) return;
    await within(MIN_GAP_MS, this.listen(0));
  }

  /** Asks for a check soon. Any number of reasons make one. */
  suspect(): void {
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
    const { client } = this.link;
    const options = { timeout: this.heartbeatMs };
    this.nextCheck = undefined;
    this.checking = true;
    const sentAt = (this.checkedAt = performance.now());
    const ping = client.getProtocolEra() === 'modern' ? client.discover(options) : client.ping(options);
    const error = await ping.then(ignore, (thrown: unknown) => thrown);
    this.checking = false;
    if (this.stopped || !error) return;
    const fault =
      (error as { code?: unknown }).code === 'REQUEST_TIMEOUT' ? this.silence(sentAt) : asFault(error);
    // Any answer, even a refusal, shows that the server is there.
    if (fault && fault.kind !== 'answered' && fault.kind !== 'refused') this.onDead(fault);
  }

  /** A server that does one thing at a time is silent while it works, so the calls before the ping get their time. */
  private silence(sentAt: number): Fault | undefined {
    const { lastHeardAt, flights } = this.link;
    if (lastHeardAt > sentAt) return undefined;
    if (this.silentSince === undefined || lastHeardAt > this.silentSince) this.silentSince = sentAt;
    const since = this.silentSince;
    const isWorking = flights.where(({ startedAt }) => startedAt <= since).length > 0;
    return isWorking ? undefined : new Fault('lost', 'it has stopped answering');
  }

  private async listen(failures: number): Promise<void> {
    const again = (count: number): void => {
      if (this.stopped) return;
      this.suspect();
      const delay = Math.min(MIN_GAP_MS * 2 ** count, 60_000) * (0.25 + Math.random() / 2);
      this.nextListen = setTimeout(() => void this.listen(count + 1), delay).unref();
    };
    try {
      const { closed } = await this.link.client.listen({ toolsListChanged: true });
      const openedAt = performance.now();
      void closed.then(() => again(performance.now() - openedAt > this.heartbeatMs ? 0 : failures));
      if (failures > 0) this.link.listener?.toolsChanged();
    } catch {
      again(failures);
    }
  }
}
