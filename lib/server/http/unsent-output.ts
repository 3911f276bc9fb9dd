import type { ServerResponse } from 'node:http';
import type { Log } from '../../support/log.js';

/** What one response has waiting. */
export interface Backlog {
  bytes(): number;
  cutOff(): void;
}

const WARN_EVERY_MS = 60_000;

/**
 * Bounds what all responses together have waiting for clients that do not read. Over the limit, the clients that
 * have been behind for longest are cut off, so one that reads is not made to pay for one that does not.
 */
export class UnsentOutput {
  /** In the order in which they fell behind. */
  private readonly backlogs = new Map<ServerResponse, Backlog>();
  /** Never less than the true sum, which is worked out only when this passes the limit. */
  private estimate = 0;
  private warnedAt = -Infinity;

  constructor(
    private readonly limit: number,
    private readonly log: Log,
  ) {}

  /** Call it before writing `bytes` to a response. It may cut off others, but never this one. */
  add(response: ServerResponse, bytes: number, backlog: Backlog): void {
    const { backlogs } = this;
    if (response.destroyed) return;
    if (!backlogs.has(response)) response.on('close', () => backlogs.delete(response));
    else if (backlog.bytes() === 0) backlogs.delete(response);
    if (this.estimate + bytes > this.limit) this.makeRoom(bytes, response);
    backlogs.set(response, backlog);
    this.estimate += bytes;
  }

  private makeRoom(bytes: number, spared: ServerResponse): void {
    const behind = [...this.backlogs].filter(
      ([response, backlog]) => !response.destroyed && backlog.bytes() > 0,
    );
    this.estimate = behind.reduce((sum, [, backlog]) => sum + backlog.bytes(), 0);
    for (const [response, backlog] of behind) {
      // A little more than is needed, so that the next write does not count them all again.
      if (this.estimate + bytes <= this.limit * 0.95) return;
      if (response === spared) continue;
      this.estimate -= backlog.bytes();
      backlog.cutOff();
      this.warn();
    }
  }

  private warn(): void {
    if (performance.now() - this.warnedAt < WARN_EVERY_MS) return;
    this.warnedAt = performance.now();
    this.log.warn(
      `MCP clients are not reading what they asked for, and ${this.limit} bytes wait to be sent. The slowest are being cut off. If they are only slow, raise limits.maxUnsentBytes.`,
    );
  }
}
