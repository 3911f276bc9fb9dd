import { merge, Subject } from 'rxjs';
import type { CallOptions } from '../call/call.types.js';
import { ToolError, toolNotFound } from '../call/tool.error.js';
import { withErrorPrefix } from '../support/errors.js';
import { quote } from '../support/text.js';
import { untilAborted } from '../support/waiting.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import { checkEntry } from './check-entry.js';
import { ExposedContent } from './content/exposed-content.js';
import type { ClientApp } from './remote-client.js';
import { RemoteServer } from './remote-server.js';
import type { ServerEntry } from './server-entry.js';
import { overloaded } from './tools/remote-failure.js';
import { UserTools } from './users/user-tools.js';

/** All of an app's remote servers. */
export class RemoteServers {
  readonly byName = new Map<string, RemoteServer>();
  /** Emits when a server comes or goes, or its state or its tools change. */
  readonly changes = new Subject<void>();
  readonly perUser = new UserTools();
  readonly content = new ExposedContent();
  private readonly pendingCloses = new Set<Promise<void>>();
  private closed = false;

  /** `register` is called with the tool provider of each server that is added. */
  constructor(
    private readonly app: ClientApp,
    private readonly register: (tools: ToolCallbackProvider) => unknown,
  ) {}

  async add(name: string, entry: ServerEntry): Promise<void> {
    withErrorPrefix(`MCP server ${quote(String(name))}`, () => {
      checkEntry(name, entry);
      if (this.closed) throw new Error('the app has closed.');
      if (this.byName.has(name)) throw new Error('there is one of that name already. Remove it first.');
    });
    const server = new RemoteServer(name, entry, this.app);
    this.byName.set(name, server);
    this.updateMark();
    if (entry.expose === 'all') this.content.add(server);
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
    this.updateMark();
    if (server.users) this.perUser.remove(server);
    if (server.entry.expose === 'all') this.content.remove(server);
    const closed = server.close();
    this.changes.next();
    this.pendingCloses.add(closed);
    await closed.finally(() => this.pendingCloses.delete(closed));
  }

  suppliersOf(toolName: string): RemoteServer[] {
    return [...this.byName.values()].filter((server) => server.tools.names.couldBe(toolName));
  }

  /**
   * The error for a tool that the registry lacks. A disconnected server may have that tool, so this waits for it
   * to connect, and reports `UNAVAILABLE` if it does not.
   */
  async whyMissing(toolName: string, { timeoutMs, signal }: CallOptions = {}): Promise<ToolError> {
    const disconnected = this.suppliersOf(toolName).flatMap(({ name, entry, shared: client }) => {
      const displayName = `Tool ${quote(toolName)} of server ${quote(name)}`;
      const limitMs = timeoutMs ?? entry.timeoutMs ?? this.app.policy.runtime.limits.timeoutMs;
      return client && !client.supervisor.connection ? [{ client, displayName, limitMs }] : [];
    });
    const shares = disconnected.map(({ client }) => client.calls.take(0));
    const full = disconnected[shares.indexOf(undefined)];
    // Even a caller that gives up is held in memory until the wait is over, so it counts until then.
    const waited = Promise.all(
      full ? [] : disconnected.map(({ client, limitMs }) => client.awaitConnection(limitMs)),
    ).finally(() => shares.forEach((share) => share?.release()));
    if (full) return overloaded(full.displayName, full.client.calls);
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

  private updateMark(): void {
    this.app.mark.setServers([...this.byName.values()].flatMap(({ loops }) => loops.description ?? []));
  }
}
