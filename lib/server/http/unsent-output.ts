import type { ServerResponse } from 'node:http';
import type { Log } from '../../support/log.js';
import { isClosed } from './response-close.js';

/** What one response has waiting. */
export interface Backlog {
  bytes(): number;
  cutOff(): void;
}

/** The time that a client has to read, since many results may be written before any client has had a turn. */
const GRACE_MS = 2000;
const WARN_EVERY_MS = 60_000;

/**
 * Bounds what all responses together have waiting for clients that do not read. Over the limit, the clients that
 * have been behind for longest are cut off, so one that reads is not made to pay for one that does not. At twice the
 * limit there is no time of grace.
 */
export class UnsentOutput {
  /** In the order in which they fell behind. */
  private readonly backlogs = new Map<ServerResponse, { backlog: Backlog; since: number }>();
  /** Never less than the true sum, which is worked out only when this passes `countAt`. */
  private estimate = 0;
  private countAt: number;
  private nextCount?: NodeJS.Timeout;
  private warnedAt = -Infinity;

  constructor(
    private readonly limit: number,
    private readonly log: Log,
  ) {
    this.countAt = limit;
  }

  /** Call it before writing `bytes` to a response. It may cut off others, but never this one. */
  add(response: ServerResponse, bytes: number, backlog: Backlog): void {
    const { backlogs } = this;
    if (isClosed(response)) return;
    if (!backlogs.has(response)) response.on('close', () => backlogs.delete(response));
    else if (backlog.bytes() === 0) backlogs.delete(response);
    if ((this.estimate += bytes) > this.countAt) this.makeRoom(bytes, response);
    if (!backlogs.has(response)) backlogs.set(response, { backlog, since: performance.now() });
  }

  private makeRoom(coming = 0, spared?: ServerResponse): void {
    const { limit } = this;
    const behind = [...this.backlogs].filter(
      ([response, { backlog }]) => !isClosed(response) && backlog.bytes() > 0,
    );
    this.estimate = behind.reduce((sum, [, { backlog }]) => sum + backlog.bytes(), coming);
    for (const [response, { backlog, since }] of behind) {
      if (this.estimate <= (performance.now() - since < GRACE_MS ? 2 * limit : limit)) break;
      if (response === spared) continue;
      this.estimate -= backlog.bytes();
      backlog.cutOff();
      this.warn();
    }
    // With some room to spare, or every write would count them all again.
    this.countAt = Math.max(limit, this.estimate + limit / 20);
    clearTimeout(this.nextCount);
    // One response alone is bounded by the size of a result.
    const isOver = this.estimate > limit && behind.length + Number(coming > 0) > 1;
    if (isOver) this.nextCount = setTimeout(() => this.makeRoom(), GRACE_MS / 4).unref();
  }

  private warn(): void {
    if (performance.now() - this.warnedAt < WARN_EVERY_MS) return;
    this.warnedAt = performance.now();
    this.log.warn(
      `MCP clients are not reading what they asked for, and ${this.limit} bytes wait to be sent. The slowest are being cut off. If they are only slow, raise limits.maxUnsentBytes.`,
    );
  }
}
