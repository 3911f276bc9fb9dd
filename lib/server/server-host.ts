import type { McpServerOptions, Server } from '@modelcontextprotocol/server';
import type { Subscription } from 'rxjs';
import type { Caller } from '../call/call.types.js';
import type { Arrival } from '../call/runtime.js';
import type { ToolError } from '../call/tool.error.js';
import { SharedLimit } from '../support/shared-limit.js';
import { Questions } from './elicitation/elicitations.js';
import type { Connection, ServedApp } from './endpoint-catalog.js';
import type { CallHost } from './inbound-call.js';
import { ListNotices, Notices } from './notifications/notices.js';
import { ReplicaEvents } from './notifications/replica-events.js';
import { serveTools } from './tool.handlers.js';

/** It gets what is left of `limits.shutdownMs`, for sending the last results. */
type Closer = (msLeft: number) => Promise<unknown>;

/** What all of an app's endpoints and stdio connections share. */
export class ServerHost implements CallHost {
  readonly replicas: ReplicaEvents;
  readonly notices: Notices;
  readonly lists: ListNotices;
  readonly questions: Questions;
  readonly calls: SharedLimit;
  readonly pendingBytes: SharedLimit;
  started = false;
  /** From here on, no new work is taken. */
  closing = false;
  private readonly closers = new Set<Closer>();
  private following?: Subscription;

  constructor(readonly app: ServedApp) {
    const { options, runtime } = app;
    this.replicas = new ReplicaEvents(runtime.log, options.bus);
    this.notices = new Notices(this.replicas, runtime.log);
    this.lists = new ListNotices(this.notices, app);
    this.questions = new Questions(options.stateSecret, runtime.limits, this.replicas);
    this.calls = new SharedLimit(runtime.limits.maxCalls);
    this.pendingBytes = new SharedLimit(runtime.limits.maxPendingBytes);
  }

  async start(): Promise<void> {
    const { options, runtime } = this.app;
    // A testing module and the app made from it may both be initialized.
    if (this.started) return;
    this.started = true;
    if (options.bus && !options.stateSecret) {
      runtime.log.warn(
        'server.bus is set without server.stateSecret, so an answer that reaches another replica will be refused. Give all replicas one secret.',
      );
    }
    await this.replicas.start();
    this.following = this.lists.announceChanges();
  }

  /** Adds something to end once the running calls are done. Returns the undo. */
  onClose(closer: Closer): () => void {
    this.closers.add(closer);
    return () => this.closers.delete(closer);
  }

  async close(): Promise<void> {
    const { runtime } = this.app;
    this.closing = true;
    this.following?.unsubscribe();
    this.questions.suspended.close();
    const deadline = performance.now() + runtime.limits.shutdownMs;
    await runtime.drain(runtime.limits.shutdownMs);
    await this.notices.flush();
    // The last results are still on their way to the transports.
    await new Promise(setImmediate);
    const msLeft = Math.max(deadline - performance.now(), 0);
    await Promise.allSettled([...this.closers].map((closer) => closer(msLeft)));
    await this.replicas.close();
  }

  /** Only a server that answers a handshake needs `instructions`. Only an `McpServer` takes the `extensions`. */
  serverOptions(connection: Connection, instructions?: string): McpServerOptions {
    const { era, catalog } = connection;
    const added =
      era === 'modern' ? catalog.features.flatMap((feature) => feature.extension?.(connection) ?? []) : [];
    const extensions = added.length > 0 ? added : undefined;
    return {
      capabilities: catalog.capabilities,
      instructions,
      extensions,
      openTelemetry: this.app.openTelemetry,
    };
  }

  /** Makes an SDK server answer for one connection. */
  registerHandlers(server: Server, connection: Connection): void {
    serveTools(server, connection, this.app.features);
    for (const feature of connection.catalog.features) feature.register?.(server, connection);
  }

  reportRefusal(name: string, args: unknown, caller: Caller, arrival: Arrival, error: ToolError): void {
    const source = this.app.tools.get(name)?.source;
    this.app.runtime.events.report({ name, source, args, caller, arrival }, error);
  }
}
