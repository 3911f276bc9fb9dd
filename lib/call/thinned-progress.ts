import type { ToolProgress } from './call.types.js';

/** Up to this many reports in quick succession are all sent, since each may name a step that the user should see. */
const BURST = 32;
const EVERY_MS = 100;

/** Throttles the progress that goes to a client. After a burst, only the latest report of each interval is sent. */
export class ThinnedProgress {
  private credit = BURST;
  private creditedAt = performance.now();
  private held?: ToolProgress;
  private timer?: NodeJS.Timeout;

  constructor(private readonly send: (progress: ToolProgress) => void) {}

  readonly report = (progress: ToolProgress): void => {
    this.held = progress;
    if (this.timer) return;
    const now = performance.now();
    this.credit = Math.min(this.credit + (now - this.creditedAt) / EVERY_MS, BURST);
    this.creditedAt = now;
    if (this.credit >= 1) this.flush();
    else this.timer = setTimeout(this.flush, EVERY_MS);
  };

  /** Sends the report that is held back. Call it before sending the result, since no progress may follow that. */
  readonly flush = (): void => {
    const { held } = this;
    clearTimeout(this.timer);
    this.timer = this.held = undefined;
    if (!held) return;
    this.credit--;
    this.send(held);
  };
}
