import { randomUUID } from 'node:crypto';
import type { Call } from '../call/call.js';
import { ToolError } from '../call/tool.error.js';
import { isObject, type JsonObject } from '../support/json.js';
import type { Log } from '../support/log.js';
import type { GatewayMark } from '../tool/gateway-mark.js';
import type { ServerEntry } from './server-entry.js';

/** Keeps the tools and calls of one exposed server from going round, if that server leads back to this app. */
export class LoopGuard {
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
    // A child is this process's own, so any loop through it also passes a gateway that dials out, which notices.
    if (!entry.expose || ('command' in entry && entry.command)) return;
    const url = 'url' in entry && entry.url ? new URL(entry.url) : undefined;
    // Where a custom transport leads is unknown, so it must not make two gateways look alike.
    this.description = `${name} ${url ? url.origin + url.pathname : randomUUID()}`;
  }

  /** The entries of a tool list, less those that this app has served itself. */
  withoutOwnTools(entries: unknown[]): unknown[] {
    if (!this.entry.expose) return entries;
    const kept = entries.filter((entry) => !isObject(entry) || !this.mark.isIn(entry._meta));
    if (kept.length < entries.length) this.warn();
    return kept;
  }

  /** The `_meta` to send a client's call on with. Throws if it has been here before, as it can while lists are stale. */
  metaFor({ options, operation }: Call): JsonObject | undefined {
    if (!options.mcpRequest) return undefined;
    const { meta } = options.mcpRequest;
    if (!this.mark.isIn(meta)) return this.mark.onward(meta);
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
