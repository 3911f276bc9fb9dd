import { randomUUID } from 'node:crypto';
import type { McpConnections } from '../client/mcp.connections.js';
import type { RemoteServers } from '../client/remote-servers.js';
import { withoutSecrets } from '../client/transports/secrets.js';
import type { ToolRegistry } from '../registry/tool.registry.js';
import type { ServedApp } from '../server/served-app.js';
import { digest } from '../support/text.js';
import { AppEntries } from './app-entries.js';
import { CallLog } from './call-log.js';
import type { Catalog, Details, EndpointInfo, LiveState } from './console.types.js';
import { secretsOf, withFreeTextMasked } from './entry-secrets.js';
import { problemOf } from './problems.js';
import { reportOf, warningsOf } from './server-reports.js';

/** The parts of `McpToolsModule` that the console looks at. */
export interface Watched {
  readonly app: ServedApp;
  readonly registry: ToolRegistry;
  readonly remotes: RemoteServers;
  readonly connections: McpConnections;
  readonly endpoints: readonly EndpointInfo[];
}

/** What the page can ask the app. */
export class ConsoleData {
  private readonly boot = randomUUID();
  private readonly calls: CallLog;
  private readonly entries: AppEntries;
  private toolChanges = 0;

  constructor(
    private readonly watched: Watched,
    private readonly recordsArguments: boolean,
  ) {
    const { app, registry, remotes, endpoints } = watched;
    this.calls = new CallLog(recordsArguments);
    this.entries = new AppEntries(app, remotes, endpoints);
    // Both end when the app closes.
    registry.calls$.subscribe((event) => this.calls.add(event));
    registry.changes$.subscribe(() => this.toolChanges++);
  }

  async catalog(path: string): Promise<Catalog> {
    const { app, endpoints, connections } = this.watched;
    return {
      app: { ...app.info, needsToken: app.options.auth !== undefined },
      path,
      endpoints,
      entries: await this.entries.all(connections.status()),
      recordsArguments: this.recordsArguments,
    };
  }

  details(kind: string | null, key: string): Details | undefined {
    return this.entries.details(kind, key);
  }

  /** `after` is the last call that the page has, which means nothing if that was of another `boot`. */
  state(boot: string | null, after: number): LiveState {
    const { app, remotes, connections } = this.watched;
    const statuses = Object.entries(connections.status());
    const warnings = statuses.flatMap(([name, status]) => warningsOf(remotes.get(name), status));
    const withheld = JSON.stringify(statuses.map(([, status]) => status.withheld));
    return {
      boot: this.boot,
      version: digest(`${this.boot} ${this.toolChanges} ${withheld}`),
      servers: statuses.map(([name, status]) => reportOf(remotes.get(name), status)),
      problems: [...app.runtime.log.warnings, ...warnings].map(problemOf),
      calls: this.calls.after(boot === this.boot ? after : 0),
    };
  }

  /** Says whether there is such a server, with a connection that all callers share. */
  reconnect(name: string): boolean {
    const supervisor = this.watched.remotes.byName.get(name)?.shared?.supervisor;
    supervisor?.reconnect();
    return supervisor !== undefined;
  }

  /** Everything that goes to the page goes through here. Names and paths stay as they are, since the page works by them. */
  serialize(data: object): string {
    const json = JSON.stringify(data);
    const found = [...this.watched.remotes.byName.values()]
      .flatMap(({ entry }) => secretsOf(entry))
      .filter((secret) => withoutSecrets(json, [secret], '') !== json);
    if (found.length === 0) return json;
    const names = this.names();
    const secrets = found.filter((secret) => !names.has(secret));
    return JSON.stringify(withFreeTextMasked(JSON.parse(json), secrets));
  }

  /** A value in an entry's URL may be the name of a tool or a part of a path, and is then no secret in a text either. */
  private names(): Set<string> {
    const { registry, remotes, endpoints } = this.watched;
    const servers = [...remotes.byName.values()];
    return new Set([
      ...registry.getToolCallbacks().map(({ name }) => name),
      ...servers.flatMap(({ name, clients }) => [
        name,
        ...clients.flatMap(({ catalog }) => [...catalog.list.listed.keys()]),
      ]),
      ...endpoints.flatMap(({ path }) => path.split('/')),
    ]);
  }
}
