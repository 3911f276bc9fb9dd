import { RecentMap } from '../../support/collections.js';
import { digest } from '../../support/text.js';

const MAX_TOKENS = 10_000;

/** A cache of what is known about recent tokens. Its keys are digests, so a long token takes no more memory. */
export class TokenMemory<Finding> {
  private readonly entries = new RecentMap<string, { finding: Finding; until: number }>(MAX_TOKENS);

  recall(token: string): Finding | undefined {
    const entry = this.entries.get(digest(token));
    return entry && Date.now() < entry.until ? entry.finding : undefined;
  }

  /** The entry lasts until the token expires, and at most `maxMs`. `expiresAt` is in seconds, as in a token. */
  remember(token: string, finding: Finding, expiresAt: number, maxMs = Infinity): void {
    this.entries.set(digest(token), { finding, until: Math.min(expiresAt * 1000, Date.now() + maxMs) });
  }
}
