/** `firstMs`, doubled `times` times, but no more than `longestMs` unless it was that from the start. */
export function doubledMs(firstMs: number, times: number, longestMs: number): number {
  return Math.max(firstMs, Math.min(firstMs * 2 ** times, longestMs));
}

/** The delays between the attempts at something that keeps failing. */
export class Backoff {
  /** Since the last reset. */
  failures = 0;

  /** A connection that stays open for `stableMs` counts as a success. A shorter one may be part of a crash loop. */
  constructor(
    private readonly firstMs: number,
    private readonly longestMs: number,
    private readonly stableMs = 10_000,
  ) {}

  /** Counts a failure. Each doubles the delay, which is then cut by up to half, so that replicas do not retry in step. */
  nextDelayMs(): number {
    return doubledMs(this.firstMs, this.failures++, this.longestMs) * (0.5 + Math.random() / 2);
  }

  /** Call this when a connection or a stream ends, with the `performance.now()` at which it opened. */
  resetIfStable(openedAt: number): void {
    if (performance.now() - openedAt > this.stableMs) this.reset();
  }

  reset(): void {
    this.failures = 0;
  }
}
