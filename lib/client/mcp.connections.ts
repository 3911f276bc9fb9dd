import { distinctUntilChanged, map, merge, type Observable, startWith, Subject } from 'rxjs';
import type { Caller, CallOptions } from '../call/call.types.js';
import { callerIn } from '../call/caller.js';
import { ToolError, toolNotFound } from '../call/tool.error.js';
import { outsideCallers } from '../support/async-context.js';
import { withErrorPrefix } from '../support/errors.js';
import { quote } from '../support/text.js';
import { untilAborted } from '../support/waiting.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import type { McpServerState } from './connection/supervisor.js';
import type { ClientApp, Relay } from './remote-client.js';
import type { RemoteServer } from './remote-server.js';
import type { McpServerContent } from './server-content.js';
import {
  checkEntry,
  type McpServerEntry,
  type PerUserServerEntry,
  type ServerEntry,
} from './server-entry.js';
import { UserTools } from './users/user-tools.js';

/** How one remote server is doing. It holds no URL, header or stderr, so it is safe on a health page. */
export type McpServerStatus = {
  /** `'up'` when the state is `'ready'`. */
  status: 'up' | 'down';
  state: McpServerState;
  /** How many of its tools the registry has. They stay while it is down. */
  tools: number;
  /** The protocol revision in use. An `openapi` entry has none. */
  protocol?: string;
  /** Why it is down. */
  error?: string;
  /** Why some of its tools are kept out of the registry, by the server's names for them. */
  withheld?: Record<string, string>;
  /** How many users' connections are open. A `perUser` server is always `up`, and has no tools that all share. */
  users?: number;
};

/**
 * The app's remote servers, to watch and to change at run time.
 *
 * A call is sent again only if it certainly did not run, and never after it has reported progress or asked a
 * question:
 * - Servers report a forgotten session with any status and in any words. So after a call is refused, the app
 *   asks for the tool list on the same session, at most once a second. If that fails too, the session is
 *   replaced, and the server is `down` until a new one works. The call is sent again if both requests got the
 *   same 4xx status, or if the server said that it does not know the session. After a 401, it is sent again
 *   only once a new session has opened.
 * - If a call's headers do not fit its tool's schema (error -32020), the list is read again, and the call is
 *   sent again if the tool has changed.
 *
 * These departures from the specification are tolerated:
 * - A server that refuses revision 2025-11-25 is offered the newest one that its error names, or else
 *   2025-06-18.
 * - If the probe for 2026-07-28 gets a 401 or 403, the older handshake is tried with the same credentials.
 * - `null` for something optional counts as absent.
 * - An empty `nextCursor` is followed once, and ends the list if it brings an error or the first page.
 * - A capability in another shape, such as `true` or `[]`, counts as declared, with no details.
 * - A 200, 204 or 400 for `notifications/initialized` counts as 202.
 * - An event with no blank line after it is read once its line or its stream ends.
 * - An error without an id fails a request if it is the only answer to that request's POST.
 * - An image or audio that is given as a `data:` URL is turned into bare base64.
 * - If the message path of an HTTP+SSE server gives a 404, as behind a path prefix, it is tried under each
 *   folder of `url`. A path on another origin is refused.
 * - A notification stream that keeps ending is reopened after a wait that grows as for reconnecting.
 *
 * A server that floods the app is read in small portions, within these fixed bounds:
 * - Notifications of a change cause at most ten lists a second.
 * - Lines and events that are not JSON-RPC are skipped without a warning.
 * - A server may have as many questions open as `maxConcurrent` and `maxPendingBytes` allow, and 32 other
 *   requests, such as pings. More are ignored, with one warning. A call fails after 1,000 questions.
 * - Over HTTP, 16 messages of more than 64 KiB are read at a time, and the others wait.
 * - A message may have 10,000 values besides the tools of a list and the data of a call. A response with more
 *   fails its request, and a question with more is refused.
 * - Of a batch, the first 100 responses and the last 100 other messages are read.
 *
 * A custom `transport` does its own reading and writing. It is bounded only by `maxConcurrent`,
 * `maxPendingBytes`, `maxListBytes`, and the bounds on lists and on a call's questions.
 */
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
    return this.servers.get(name).content.forCaller(caller);
  }

  /** Resolves once the server is ready or its first attempt is over. If it is `required`, a failure rejects. */
  add(name: string, entry: McpServerEntry | PerUserServerEntry): Promise<void> {
    return this.servers.add(name, entry);
  }

  /** Takes its tools from the registry, and ends its connection or process. */
  async remove(name: string): Promise<void> {
    if (this.servers.loading) await this.servers.loading;
    await this.servers.remove(this.servers.get(name));
  }

  /**
   * Lists its tools now, connecting first if it is down. A failure rejects, and keeps the last list. For a
   * `perUser` server it lists the caller's tools.
   *
   * A list also expires by itself, after the server's `ttlMs`, or else after three heartbeats. A shorter
   * `ttlMs` doubles, up to three heartbeats, for as long as the list stays the same.
   */
  async refresh(name: string, caller: Caller = {}): Promise<void> {
    if (this.servers.loading) await this.servers.loading;
    await this.servers.get(name).withClient(caller, (client) => client.refresh());
  }

  /**
   * Where a caller has to sign in to a `perUser` server, or `undefined` if it takes them as they are. It asks
   * the server, and rejects if that is down.
   *
   * With `oauth`, the link works on any replica, for an hour or until it is used. If the app has registered
   * itself as a client, this checks the registration at the token endpoint, and renews a forgotten one.
   *
   * This method, `finishAuth`, `accounts` and `signOut` also work with an `authProvider` function that gives
   * each user an `OAuthClientProvider` of the MCP SDK. These points then differ:
   * - The provider's `state()` is not used, and `signOut` needs its `invalidateCredentials`.
   * - There is no tool `<server>__connect`.
   * - Replicas take turns at refreshing a token if they have a `RedisStore` or a `bus`. With a `RedisStore`,
   *   a refresh needs that store to be up. With only a bus, they do not take turns while it is down.
   * - Replicas learn of a changed account only through the `bus`.
   */
  async signInUrl(name: string, caller: Caller): Promise<string | undefined> {
    if (this.servers.loading) await this.servers.loading;
    const { signIns } = this.servers.get(name);
    if (!signIns)
      throw new Error(
        `MCP server ${quote(name)} is not perUser. Take the URL from its authProvider's redirectToAuthorization.`,
      );
    return signIns.url(callerIn(caller));
  }

  /**
   * Completes a sign-in, with the query of the request to the redirect URL. A `perUser` server needs the
   * caller too. It then checks `state` and PKCE, and rejects with `FORBIDDEN` unless the query answers that
   * caller's own open sign-in. For a shared server, you have to check `state` yourself.
   */
  async finishAuth(
    name: string,
    query: URLSearchParams | Record<string, string>,
    caller: Caller = {},
  ): Promise<void> {
    if (this.servers.loading) await this.servers.loading;
    const { shared, signIns } = this.servers.get(name);
    const params = new URLSearchParams(query);
    if (!shared) return signIns?.finish(callerIn(caller), params);
    await shared.withSignIn.finishAuth(params);
    await shared.connectNow();
  }

  /** For each `perUser` server that users sign in to, whether the caller has. It asks the store, and not the servers. */
  async accounts(caller: Caller): Promise<Record<string, { connected: boolean }>> {
    if (this.servers.loading) await this.servers.loading;
    const entries = [...this.servers.byName].map(async ([name, { users }]) => {
      const connected = await users?.isSignedIn(callerIn(caller));
      return connected === undefined ? [] : [[name, { connected }] as const];
    });
    return Object.fromEntries((await Promise.all(entries)).flat());
  }

  /**
   * Deletes a caller's tokens for a `perUser` server, and ends their session with it on every replica. With
   * `oauth`, the tokens are also revoked at the authorization server, if it offers that.
   */
  async signOut(name: string, caller: Caller): Promise<void> {
    if (this.servers.loading) await this.servers.loading;
    const { signIns } = this.servers.get(name);
    if (!signIns) throw new Error(`MCP server ${quote(name)} is not perUser, so it has no user to sign out.`);
    await signIns.end(callerIn(caller));
  }
}

/** Like a server's status, but a `perUser` server is down if none of its users can reach it. */
export function healthOf(server: RemoteServer): McpServerStatus {
  const fault = server.users?.fault;
  const status = statusOf(server);
  if (!fault) return status;
  return {
    ...status,
    status: 'down',
    state: 'reconnecting',
    error: `none of its users can reach it (${fault.message})`,
  };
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
  const protocol = !shared.service && { protocol: connection?.client.getNegotiatedProtocolVersion() };
  return connection
    ? { status: 'up', ...common, ...protocol }
    : { status: 'down', ...common, error: fault.message };
}

/** A feature that serves the remote servers onward. It hears of each before that connects. */
interface ServerWatcher {
  added(server: RemoteServer): Relay;
  removed(server: RemoteServer): void;
}

let RemoteServerClass: typeof RemoteServer | undefined;
let clientImport: Promise<void> | undefined;

/** Loads the rest of this folder, and the SDK's client with it. What they set up on import must belong to no caller. */
const importClient = outsideCallers(async () => {
  RemoteServerClass = (await import('./remote-server.js')).RemoteServer;
});

/** All of an app's remote servers. Every app has this object, so the client is loaded only by the first `add`. */
export class RemoteServers {
  readonly byName = new Map<string, RemoteServer>();
  /** Emits when a server comes or goes, or its state or its tools change. */
  readonly changes = new Subject<void>();
  readonly perUser = new UserTools();

  /** Set while an `add` waits for the client to load. Its server is in `byName` once this has resolved. */
  loading?: Promise<void>;
  private watcher?: ServerWatcher;
  private readonly pendingCloses = new Set<Promise<void>>();
  private closed = false;

  /** `register` is called with the tool provider of each server that is added. */
  constructor(
    private readonly app: ClientApp,
    private readonly register: (tools: ToolCallbackProvider) => unknown,
  ) {}

  /** There can be only one watcher, since a server has one relay. */
  watch(watcher: ServerWatcher): void {
    if (this.watcher) throw new Error('Two features want to relay the remote servers.');
    this.watcher = watcher;
  }

  async add(name: string, entry: ServerEntry): Promise<void> {
    const wasClosed = this.closed;
    if (!RemoteServerClass) await (this.loading = clientImport ??= importClient());
    this.loading = undefined;
    // The app closed while the client loaded. It would have closed this server too.
    if (this.closed && !wasClosed) return;
    withErrorPrefix(`MCP server ${quote(String(name))}`, () => {
      checkEntry(name, entry);
      if (this.closed) throw new Error('the app has closed.');
      if (this.byName.has(name)) throw new Error('there is one of that name already. Remove it first.');
    });
    const server = new (RemoteServerClass as typeof RemoteServer)(name, entry, this.app);
    this.byName.set(name, server);
    server.relay = this.watcher?.added(server);
    const { shared, users } = server;
    if (shared) {
      this.register(shared.catalog);
      merge(shared.catalog.changes$, shared.supervisor.state$).subscribe(() => this.changes.next());
    } else {
      this.perUser.add(server);
      users?.sizeChanged.subscribe(() => this.changes.next());
      this.changes.next();
    }
    await server.start().catch(async (error: unknown) => {
      await this.remove(server);
      throw error;
    });
  }

  get(name: string): RemoteServer {
    const server = this.byName.get(name);
    if (server) return server;
    throw new Error(
      `There is no MCP server ${quote(String(name))}. There are: ${[...this.byName.keys()].join(', ') || 'none'}.`,
    );
  }

  async remove(server: RemoteServer): Promise<void> {
    if (this.byName.get(server.name) === server) this.byName.delete(server.name);
    this.watcher?.removed(server);
    if (server.users) this.perUser.remove(server);
    const closed = server.close();
    this.changes.next();
    this.pendingCloses.add(closed);
    await closed.finally(() => this.pendingCloses.delete(closed));
  }

  /** The servers that could have a tool of this name, going by their entries alone. */
  suppliersOf(toolName: string): RemoteServer[] {
    return [...this.byName.values()].filter((server) => server.tools.names.couldBe(toolName));
  }

  /** The error for a tool that the registry lacks. It first waits for the disconnected servers that may have it. */
  async whyMissing(toolName: string, { timeoutMs, signal }: CallOptions = {}): Promise<ToolError> {
    if (this.loading) await this.loading;
    const disconnected = this.suppliersOf(toolName).flatMap(({ name, entry, shared: client }) => {
      const displayName = `Tool ${quote(toolName)} of server ${quote(name)}`;
      const limitMs = timeoutMs ?? entry.timeoutMs ?? this.app.policy.runtime.limits.timeoutMs;
      return client && !client.supervisor.connection ? [{ client, displayName, limitMs }] : [];
    });
    const reservations = disconnected.map(({ client }) => client.calls.reserve());
    const full = disconnected[reservations.indexOf(undefined)];
    // An aborted caller stays in memory until the wait is over, so its reservation lasts that long too.
    const waited = Promise.all(
      full ? [] : disconnected.map(({ client, limitMs }) => client.awaitConnection(limitMs)),
    ).finally(() => reservations.forEach((reservation) => reservation?.release()));
    if (full) return full.client.overloaded(full.displayName);
    await untilAborted(waited, signal);
    if (signal?.aborted && disconnected.length > 0) {
      return new ToolError(`Tool ${quote(toolName)} was aborted.`, { code: 'ABORTED', cause: signal.reason });
    }
    const down = disconnected.find(({ client }) => !client.supervisor.connection);
    return down ? down.client.whyDown(down.displayName) : toolNotFound(toolName);
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([
      ...this.pendingCloses,
      ...[...this.byName.values()].map((server) => server.disconnect()),
    ]);
    this.changes.complete();
    this.perUser.changes$.complete();
    this.perUser.sourcesChanged$.complete();
  }
}
