import { RecentMap } from '../../support/collections.js';
import { digest } from '../../support/text.js';

const MAX_TOKENS = 10_000;

/** What was found out about the tokens that were seen last. It goes by their digests, so a long token costs no more. */
export class TokenMemory<Finding> {
  private readonly entries = new RecentMap<string, { finding: Finding; until: number }>(MAX_TOKENS);

  recall(token: string): Finding | undefined {
    const entry = this.entries.get(digest(token));
    return entry && Date.now() < entry.until ? entry.finding : undefined;
  }

  /** It is forgotten when the token expires, or sooner after `maxMs`. `expiresAt` is in seconds, as in a token. */
  remember(token: string, finding: Finding, expiresAt: number, maxMs = Infinity): void {
    this.entries.set(digest(token), { finding, until: Math.min(expiresAt * 1000, Date.now() + maxMs) });
  }
}
