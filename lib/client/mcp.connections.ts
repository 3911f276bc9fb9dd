import { distinctUntilChanged, map, type Observable, startWith } from 'rxjs';
import type { RemoteServer } from './remote-server.js';
import type { RemoteServers } from './remote-servers.js';
import type { McpServerEntry } from './server-entry.js';
import type { McpServerState } from './supervisor/supervisor.js';

/** How one remote server is doing. It holds no URL, header or stderr, so it is safe on a health page. */
export type McpServerStatus = {
  /** `'up'` when the state is `'ready'`. */
  status: 'up' | 'down';
  state: McpServerState;
  /** How many of its tools the registry has. They stay while it is down. */
  tools: number;
  /** The protocol revision in use. */
  protocol?: string;
  /** Why it is down. */
  error?: string;
};

/** The app's remote servers, to watch and to change at run time. */
export class McpConnections {
  /** The status now, and again on each change. */
  readonly status$: Observable<Record<string, McpServerStatus>>;

  /** @internal */
  constructor(private readonly servers: RemoteServers) {
    this.status$ = servers.changes.pipe(
      startWith(undefined),
      map(() => this.status()),
      distinctUntilChanged((a, b) => JSON.stringify(a) === JSON.stringify(b)),
    );
  }

  /** By server name, in the shape of a `@nestjs/terminus` health indicator's result. */
  status(): Record<string, McpServerStatus> {
    return Object.fromEntries([...this.servers.byName].map(([name, server]) => [name, statusOf(server)]));
  }

  /** Resolves once the server is ready or its first attempt is over. If it is `required`, a failure rejects. */
  add(name: string, entry: McpServerEntry): Promise<void> {
    return this.servers.add(name, entry);
  }

  /** Takes its tools from the registry, and ends its connection or process. */
  async remove(name: string): Promise<void> {
    await this.servers.remove(this.servers.get(name));
  }

  /** Lists its tools now, connecting first if it is down. A failure rejects, and keeps the last list. */
  async refresh(name: string): Promise<void> {
    await this.servers.get(name).refresh();
  }

  /** Completes an `authProvider`'s sign-in, with the query of the request to its redirect URL. */
  async finishAuth(name: string, query: URLSearchParams | Record<string, string>): Promise<void> {
    await this.servers.get(name).finishAuth(new URLSearchParams(query));
  }
}

function statusOf({ supervisor, catalog }: RemoteServer): McpServerStatus {
  const { connection, state$, fault } = supervisor;
  const shared = { state: state$.value, tools: catalog.getToolCallbacks().length };
  return connection
    ? { status: 'up', ...shared, protocol: connection.client.getNegotiatedProtocolVersion() }
    : { status: 'down', ...shared, error: fault.message };
}
