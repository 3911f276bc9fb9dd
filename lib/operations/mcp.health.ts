import { healthOf, type RemoteServers } from '../client/mcp.connections.js';
import type { ServerHost } from '../server/server-host.js';
import { keyOf, type RecordStore } from '../store/record.store.js';
import { withoutUndefined } from '../support/json.js';
import { settlesWithin } from '../support/waiting.js';

const PROBE_MS = 2000;

/** How one part is doing. It holds no address or secret, so it is safe on a health page. */
type PartHealth = { status: 'up' | 'down'; error?: string };

/** A health indicator for `@nestjs/terminus`, which it does not need itself. */
export class McpHealth {
  /** @internal */
  constructor(
    private readonly serverHost: ServerHost,
    private readonly store: RecordStore,
    private readonly remotes: RemoteServers,
  ) {}

  /**
   * Reports on `mcp-bus`, `mcp-queue` and `mcp-store`, as far as the app has them, and on each remote server
   * as `mcp-server-<name>`. It takes at most two seconds, and never rejects.
   *
   * A per-user server is down when none of the users who have a connection can reach it. A bus of your own is
   * checked only if it has `hasReplica`.
   */
  async check(): Promise<Record<string, PartHealth>> {
    const parts = Object.entries(await this.checkParts());
    const servers = [...this.remotes.byName].map(([name, server]) => {
      const { status, error } = healthOf(server);
      return [`server-${name}`, withoutUndefined({ status, error })] as const;
    });
    return Object.fromEntries([...parts, ...servers].map(([name, health]) => [`mcp-${name}`, health]));
  }

  /** @internal */
  async checkParts(): Promise<Record<string, PartHealth>> {
    const { serverHost, store } = this;
    const probes: Record<string, (() => Promise<unknown>) | undefined> = {
      bus: serverHost.replicas.probe,
      store: store.isDurable ? () => store.has(keyOf('health', '')) : undefined,
    };
    for (const feature of serverHost.app.features) Object.assign(probes, feature.probes?.());
    const parts = Object.entries(probes).flatMap(([name, probe]) =>
      probe ? outcomeOf(probe).then((health) => [name, health] as const) : [],
    );
    return Object.fromEntries(await Promise.all(parts));
  }
}

async function outcomeOf(probe: () => Promise<unknown>): Promise<PartHealth> {
  const isUp = await settlesWithin(PROBE_MS, probe()).catch(() => false);
  return isUp ? { status: 'up' } : { status: 'down', error: 'it cannot be reached' };
}
