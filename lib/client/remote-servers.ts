import { Subject } from 'rxjs';
import type { CallOptions } from '../call/call.types.js';
import { ToolError, toolNotFound } from '../call/tool.error.js';
import { withErrorPrefix } from '../support/errors.js';
import { quote } from '../support/text.js';
import { untilAborted } from '../support/waiting.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import { type ClientApp, RemoteServer } from './remote-server.js';
import { checkEntry, type McpServerEntry } from './server-entry.js';
import { overloaded, unavailable } from './tools/remote-failure.js';

/** All of an app's remote servers. */
export class RemoteServers {
  readonly byName = new Map<string, RemoteServer>();
  /** Emits when a server comes or goes, or its state or its tools change. */
  readonly changes = new Subject<void>();
  private readonly pendingCloses = new Set<Promise<void>>();
  private closed = false;

  /** `register` is called with the tool provider of each server that is added. */
  constructor(
    private readonly app: ClientApp,
    private readonly register: (tools: ToolCallbackProvider) => unknown,
  ) {}

  async add(name: string, entry: McpServerEntry): Promise<void> {
    withErrorPrefix(`MCP server ${quote(String(name))}`, () => {
      checkEntry(name, entry);
      if (this.closed) throw new Error('the app has closed.');
      if (this.byName.has(name)) throw new Error('there is one of that name already. Remove it first.');
    });
    const server = new RemoteServer(name, entry, this.app);
    this.byName.set(name, server);
    this.updateMark();
    this.register(server.catalog);
    server.catalog.changes$.subscribe(() => this.changes.next());
    server.supervisor.state$.subscribe(() => this.changes.next());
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
    const closed = server.close();
    this.pendingCloses.add(closed);
    await closed.finally(() => this.pendingCloses.delete(closed));
  }

  suppliersOf(toolName: string): RemoteServer[] {
    return [...this.byName.values()].filter((server) => server.couldSupply(toolName));
  }

  /**
   * The error for a tool that the registry lacks. A disconnected server may have that tool, so this waits for it
   * to connect, and reports `UNAVAILABLE` if it does not.
   */
  async whyMissing(toolName: string, { timeoutMs, signal }: CallOptions = {}): Promise<ToolError> {
    const disconnected = this.suppliersOf(toolName).filter(({ supervisor }) => !supervisor.connection);
    const limitFor = ({ entry }: RemoteServer): number =>
      timeoutMs ?? entry.timeoutMs ?? this.app.policy.runtime.limits.timeoutMs;
    const shares = disconnected.map(({ calls }) => calls.take(0));
    const full = disconnected[shares.indexOf(undefined)];
    // Even a caller that gives up is held in memory until the wait is over, so it counts until then.
    const waited = Promise.all(
      full ? [] : disconnected.map((server) => server.awaitConnection(limitFor(server))),
    ).finally(() => shares.forEach((share) => share?.release()));
    if (full) return overloaded(`Tool ${quote(toolName)} of server ${quote(full.name)}`, full.calls);
    await untilAborted(waited, signal);
    if (signal?.aborted && disconnected.length > 0) {
      return new ToolError(`Tool ${quote(toolName)} was aborted.`, { code: 'ABORTED', cause: signal.reason });
    }
    const down = disconnected.find(({ supervisor }) => !supervisor.connection);
    if (!down) return toolNotFound(toolName);
    return unavailable(`Tool ${quote(toolName)} of server ${quote(down.name)}`, down.supervisor.fault);
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([
      ...this.pendingCloses,
      ...[...this.byName.values()].map((server) => server.supervisor.close()),
    ]);
    this.changes.complete();
  }

  private updateMark(): void {
    this.app.mark.setServers([...this.byName.values()].flatMap(({ loops }) => loops.description ?? []));
  }
}
