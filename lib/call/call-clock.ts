import { MAX_DELAY_MS } from '../support/waiting.js';
import type { Limits } from './limits.js';

export type Deadlines = Pick<Limits, 'timeoutMs' | 'maxTotalMs'>;

/** What a clock tells when time is up. */
interface Timed {
  timeOut(afterMs: number, wasPaused: boolean): void;
}

/** A call's two deadlines: the timeout, which progress restarts and a question pauses, and the cap on its whole life. */
export class CallClock {
  readonly timeoutMs: number;
  readonly startedAt = performance.now();
  private readonly totalMs: number;
  private restartedAt = this.startedAt;
  private pauses = 0;
  private stopped = false;
  private idleTimer?: NodeJS.Timeout;
  /** Made only once the timeout has been restarted or paused. Until then, that one comes first. */
  private totalTimer?: NodeJS.Timeout;

  constructor(
    private readonly timed: Timed,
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
    // Node keeps its list of timers of this length only if the last one was unreferenced, and a new list is costly.
    clearTimeout(this.idleTimer?.unref());
    clearTimeout(this.totalTimer);
  }

  restart(): void {
    const now = performance.now();
    this.startTotalTimer();
    // Timers count whole milliseconds, and a flood of reports has thousands in each.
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

  /** Does what the timers would, for work that keeps them from firing. */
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
    this.timed.timeOut(afterMs, this.pauses > 0);
  }
}
