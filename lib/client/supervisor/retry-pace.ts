import { backoffMs } from '../../support/backoff.js';
import type { ConnectionError } from '../connection.error.js';

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 30_000;
const MAX_ATTEMPT_MS = 120_000;
/** A connection that lasted this long resets the backoff. A shorter one may be part of a crash loop. */
const STABLE_MS = 10_000;

/** How long to wait before the next connection attempt, and how long that may take. Each failure doubles both. */
export class RetryPace {
  /** Since the last answered call or stable connection. */
  private failures = 0;

  constructor(private readonly firstAttemptMs: number) {}

  get attemptMs(): number {
    return Math.max(this.firstAttemptMs, Math.min(this.firstAttemptMs * 2 ** this.failures, MAX_ATTEMPT_MS));
  }

  /** Counts the failure. */
  delayAfter({ retryAfterMs = 0 }: ConnectionError): number {
    return (
      Math.min(retryAfterMs, LONGEST_DELAY_MS) + backoffMs(this.failures++, FIRST_DELAY_MS, LONGEST_DELAY_MS)
    );
  }

  connectionLasted(ms: number): void {
    if (ms > STABLE_MS) this.reset();
  }

  reset(): void {
    this.failures = 0;
  }
}
