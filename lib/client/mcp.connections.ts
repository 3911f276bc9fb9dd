import { distinctUntilChanged, map, type Observable, startWith } from 'rxjs';
import type { Caller, CallOptions } from '../call/call.types.js';
import { callerIn } from '../call/caller.js';
import { ToolError } from '../call/tool.error.js';
import { quote } from '../support/text.js';
import { contentFor, type McpServerContent } from './content/mcp-server-content.js';
import type { RemoteServer } from './remote-server.js';
import type { RemoteServers } from './remote-servers.js';
import type { McpServerEntry, PerUserServerEntry } from './server-entry.js';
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
  /** Why some of its tools are kept out of the registry, by the server's names for them. */
  withheld?: Record<string, string>;
  /** How many users' connections are open. A `perUser` server is always `up`, and has no tools that all share. */
  users?: number;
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

  /** A server's instructions, resources and prompts, as a caller gets them. A `perUser` server needs the caller. */
  get(name: string, caller: CallOptions = {}): McpServerContent {
    return contentFor(this.servers.get(name).content, caller);
  }

  /** Resolves once the server is ready or its first attempt is over. If it is `required`, a failure rejects. */
  add(name: string, entry: McpServerEntry | PerUserServerEntry): Promise<void> {
    return this.servers.add(name, entry);
  }

  /** Takes its tools from the registry, and ends its connection or process. */
  async remove(name: string): Promise<void> {
    await this.servers.remove(this.servers.get(name));
  }

  /**
   * Lists its tools now, connecting first if it is down. A failure rejects, and keeps the last list. For a `perUser`
   * server it lists the caller's tools.
   */
  async refresh(name: string, caller: Caller = {}): Promise<void> {
    await this.servers.get(name).withClient(caller, (client) => client.refresh());
  }

  /**
   * Where a caller has to sign in to a `perUser` server, or `undefined` if it takes them as they are. It asks the
   * server, and rejects if that is down.
   */
  async signInUrl(name: string, caller: Caller): Promise<string | undefined> {
    if (!this.servers.get(name).users)
      throw new Error(
        `MCP server ${quote(name)} is not perUser. Take the URL from its authProvider's redirectToAuthorization.`,
      );
    try {
      await this.refresh(name, caller);
      return undefined;
    } catch (error) {
      if (error instanceof ToolError && error.signInUrl) return error.signInUrl;
      throw error;
    }
  }

  /**
   * Completes a sign-in, with the query of the request to the redirect URL. A `perUser` server needs the caller too,
   * and rejects with `FORBIDDEN` unless the query answers that caller's own open sign-in.
   */
  async finishAuth(
    name: string,
    query: URLSearchParams | Record<string, string>,
    caller: Caller = {},
  ): Promise<void> {
    const { shared, users } = this.servers.get(name);
    const params = new URLSearchParams(query);
    await (shared ? shared.finishAuth(params) : users?.finishAuth(callerIn(caller), params));
  }
}

function statusOf({ shared, users, clients }: RemoteServer): McpServerStatus {
  const withheld = clients.flatMap(({ catalog }) => catalog.list.withheld);
  const details = withheld.length > 0 && { withheld: Object.fromEntries(withheld) };
  if (!shared) {
    const state = users?.isClosed ? 'closed' : 'ready';
    return { status: state === 'ready' ? 'up' : 'down', state, tools: 0, users: clients.length, ...details };
  }
  const { connection, state$, fault } = shared.supervisor;
  const common = { state: state$.value, tools: shared.catalog.getToolCallbacks().length, ...details };
  return connection
    ? { status: 'up', ...common, protocol: connection.client.getNegotiatedProtocolVersion() }
    : { status: 'down', ...common, error: fault.message };
}
