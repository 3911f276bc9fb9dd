import { MAX_DELAY_MS } from '../support/waiting.js';
import type { Deadlines } from './runtime.js';
import { ToolError } from './tool.error.js';

/** A call, as its clock sees it. */
interface TimedCall {
  readonly operation: { readonly displayName: string };
  abort(error: ToolError): void;
}

/** A call's two deadlines: the timeout, which progress restarts and a question pauses, and the cap on its whole life. */
export class CallClock {
  readonly timeoutMs: number;
  readonly startedAt = performance.now();
  private readonly totalMs: number;
  restartedAt = this.startedAt;
  private pauses = 0;
  private stopped = false;
  private idleTimer?: NodeJS.Timeout;
  /** Made only when the timeout is first restarted or paused. Until then, the timeout would fire first anyway. */
  private totalTimer?: NodeJS.Timeout;

  constructor(
    private readonly call: TimedCall,
    { timeoutMs, maxTotalMs }: Deadlines,
    chosenMs?: number,
  ) {
    this.totalMs = Math.min(Math.max(maxTotalMs, chosenMs ?? 0), MAX_DELAY_MS);
    this.timeoutMs = Math.min(chosenMs ?? timeoutMs, this.totalMs);
  }

  start(): void {
    this.idleTimer = setTimeout(() => this.expire(this.timeoutMs), this.timeoutMs);
  }

  stop(): void {
    this.stopped = true;
    // Node has a list of timers for each duration, and drops it with its last timer unless that one is unreferenced.
    // Making a new list for every call is costly.
    clearTimeout(this.idleTimer?.unref());
    clearTimeout(this.totalTimer);
  }

  restart(): void {
    const now = performance.now();
    this.startTotalTimer();
    // Timers count whole milliseconds, and a tool may report thousands of times in one, so most refreshes are skipped.
    if (now - this.restartedAt < 1) return;
    this.restartedAt = now;
    this.idleTimer?.refresh();
  }

  pause(): void {
    this.startTotalTimer();
    this.pauses++;
    clearTimeout(this.idleTimer);
    this.idleTimer = undefined;
  }

  resume(): void {
    this.restartedAt = performance.now();
    if (--this.pauses === 0 && !this.stopped) this.start();
  }

  /** Checks the deadlines by hand, for synchronous work that keeps the timers from firing. */
  check(): void {
    if (this.stopped) return;
    const now = performance.now();
    if (this.pauses === 0 && now - this.restartedAt > this.timeoutMs) this.expire(this.timeoutMs);
    else if (now - this.startedAt > this.totalMs) this.expire(this.totalMs);
  }

  private startTotalTimer(): void {
    if (this.stopped || this.totalTimer) return;
    const leftMs = this.totalMs - (performance.now() - this.startedAt);
    this.totalTimer = setTimeout(() => this.expire(this.totalMs), Math.max(leftMs, 0));
  }

  private expire(afterMs: number): void {
    const why = this.pauses > 0 ? ', with no answer to its question' : '';
    const message = `${this.call.operation.displayName} timed out after ${afterMs} ms${why}.`;
    this.call.abort(new ToolError(message, { code: 'TIMEOUT' }));
  }
}
