import { createHmac, randomUUID } from 'node:crypto';
import { Subject } from 'rxjs';
import type { Call } from '../../call/call.js';
import { ToolError } from '../../call/tool.error.js';
import type { Relay } from '../../client/remote-client.js';
import type { RemoteServer } from '../../client/remote-server.js';
import type { ServerContent } from '../../client/server-content.js';
import type { ServerEntry } from '../../client/server-entry.js';
import { MARK_LENGTH, marksIn, MAX_HOPS, VIA } from '../../protocol/gateway-formats.js';
import type { ListChange } from '../../server/feature.js';
import { cached } from '../../support/collections.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import type { StateSecret } from '../../support/seal.js';
import type { ToolCallback } from '../../tool/tool.types.js';

/** The remote servers that an app serves onward. */
export class Gateway {
  readonly mark: GatewayMark;
  readonly changes$ = new Subject<ListChange>();
  /** Those with `expose: 'all'`, ordered by name, which decides between two that give a prompt one name. */
  sources: readonly ServerContent[] = [];
  private readonly loopGuards = new Map<RemoteServer, LoopGuard>();

  constructor(appName: string, secret: StateSecret | undefined) {
    this.mark = new GatewayMark(appName, secret);
  }

  added(server: RemoteServer): Relay {
    const guard = this.createLoopGuard(server);
    this.loopGuards.set(server, guard);
    this.update(server);
    // A notice carries no mark, and so would go round a loop of gateways for ever.
    const passOn = (change: ListChange): void => void (guard.isLoop || this.changes$.next(change));
    if (server.entry.expose === 'all') {
      server.shared?.contentChanges$.subscribe((list) => passOn({ list }));
      server.users?.contentChanged.subscribe(passOn);
    }
    return guard;
  }

  removed(server: RemoteServer): void {
    this.loopGuards.delete(server);
    this.update(server);
  }

  /** Public for the `sync` command, which opens connections of its own to the servers that it has added. */
  createLoopGuard({ name, entry, log }: RemoteServer): LoopGuard {
    return new LoopGuard(name, entry, this.mark, log);
  }

  private update(changed: RemoteServer): void {
    this.mark.setServers([...this.loopGuards.values()].flatMap(({ description }) => description ?? []));
    if (changed.entry.expose !== 'all') return;
    this.sources = [...this.loopGuards.keys()]
      .flatMap(({ entry, content }) => (entry.expose === 'all' ? content : []))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    this.changes$.next({ list: 'resources' });
    this.changes$.next({ list: 'prompts' });
  }
}

/** Keeps the tools and calls of one exposed server from going round, if that server leads back to this app. */
class LoopGuard implements Relay {
  /** What the server adds to the gateway's mark. It has no query, header or argument, where secrets are kept. */
  readonly description?: string;
  /** Whether the server has turned out to lead back to this app. */
  isLoop = false;

  constructor(
    name: string,
    private readonly entry: ServerEntry,
    private readonly mark: GatewayMark,
    private readonly log: Log,
  ) {
    // A stdio server stays out of the mark. A loop through one must also pass an HTTP gateway, which notices it.
    if (!entry.expose || ('command' in entry && entry.command)) return;
    const url = 'url' in entry && entry.url ? new URL(entry.url) : undefined;
    // Where a custom transport leads is unknown, so it must not make two gateways look alike.
    this.description = `${name} ${url ? url.origin + url.pathname : randomUUID()}`;
  }

  /** The entries of a tool list, less those that this app has served itself. */
  keptTools(entries: unknown[]): unknown[] {
    if (!this.entry.expose) return entries;
    const kept = entries.filter((entry) => !isObject(entry) || !this.mark.hasLooped(entry._meta));
    if (kept.length < entries.length) this.warn();
    return kept;
  }

  /** The `_meta` to send a client's call on with. Throws if it has been here before, as it can with stale lists. */
  metaFor({ options, operation }: Call): JsonObject | undefined {
    if (!options.mcpRequest) return undefined;
    const { meta } = options.mcpRequest;
    if (!this.mark.hasLooped(meta)) return this.mark.metaWithMark(meta);
    this.warn();
    throw new ToolError(
      `${operation.displayName} is unavailable (it leads back to this gateway). It did not run.`,
      { code: 'UNAVAILABLE' },
    );
  }

  private warn(): void {
    if (this.isLoop) return;
    this.isLoop = true;
    this.log.warn(
      'It leads back to this app, so the tools that came from here are left out. Check its url. If it is another app with the same servers, give each its own server.name.',
    );
  }
}

/**
 * How a gateway knows a tool or a call that has been through it before. It adds its mark to the `_meta` of
 * what it passes on. The mark is a short hash of its name and its exposed entries' names and URLs, without
 * their queries, so that all its replicas have the same one. An app that exposes only children has no mark.
 */
class GatewayMark {
  /** Unset in an app that is no gateway. */
  private mark?: string;
  /** Its mark under each secret, since another replica may seal with another one of them. */
  private knownMarks: string[] = [];
  private markedLists = new WeakMap<readonly ToolCallback[], readonly ToolCallback[]>();
  private markedTools = new WeakMap<ToolCallback, ToolCallback>();

  /** With a `secret`, a client cannot even test a guess of the servers' addresses against the mark. */
  constructor(
    private readonly appName: string,
    private readonly secret: StateSecret = '',
  ) {}

  /** `servers` describe the exposed servers, in any order. */
  setServers(servers: readonly string[]): void {
    const described = JSON.stringify([VIA, this.appName, [...servers].sort()]);
    const markUnder = (secret: string): string =>
      createHmac('sha256', secret).update(described).digest('base64url').slice(0, MARK_LENGTH);
    this.knownMarks = servers.length > 0 ? [this.secret].flat().map(markUnder) : [];
    const [mark] = this.knownMarks;
    if (mark === this.mark) return;
    this.mark = mark;
    this.markedLists = new WeakMap();
    this.markedTools = new WeakMap();
  }

  /** Whether the tool or call with this `_meta` has come round to this gateway again. */
  hasLooped(meta: unknown): boolean {
    const marks = marksIn(meta);
    return marks.length >= MAX_HOPS || this.knownMarks.some((mark) => marks.includes(mark));
  }

  /** The `_meta` entry for what came with `meta`, and is passed on. */
  metaWithMark(meta: unknown): Record<string, string[]> | undefined {
    const marks = marksIn(meta);
    if (this.mark !== undefined) marks.push(this.mark);
    return marks.length > 0 ? { [VIA]: marks } : undefined;
  }

  /** The tools as they are listed. The same list gives the same array, which endpoints cache their answers by. */
  markTools(tools: readonly ToolCallback[]): readonly ToolCallback[] {
    if (this.mark === undefined) return tools;
    return cached(this.markedLists, tools, () => tools.map((tool) => this.markTool(tool)));
  }

  private markTool(tool: ToolCallback): ToolCallback {
    return cached(this.markedTools, tool, () => ({
      ...tool,
      _meta: { ...tool._meta, ...this.metaWithMark(tool._meta) },
    }));
  }
}
