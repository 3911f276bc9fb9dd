import { RecentMap } from '../../support/collections.js';

const MAX_TOKENS = 10_000;
/** A longer token counts as several, so that the cache takes about the same memory whatever an issuer puts in them. */
const USUAL_LENGTH = 1024;

/** A cache of what is known about recent tokens. It holds the tokens themselves, since a digest for each request is slow. */
export class TokenMemory<Finding> {
  private readonly entries = new RecentMap<string, { finding: Finding; until: number }>(MAX_TOKENS, {
    weightOf: (token) => Math.ceil(token.length / USUAL_LENGTH),
  });

  recall(token: string): Finding | undefined {
    const entry = this.entries.get(token);
    return entry && Date.now() < entry.until ? entry.finding : undefined;
  }

  /** The entry lasts until the token expires, and at most `maxMs`. `expiresAt` is in seconds, as in a token. */
  remember(token: string, finding: Finding, expiresAt: number, maxMs = Infinity): void {
    const until = Math.min(expiresAt * 1000, Date.now() + maxMs);
    // A copy, since a part of a header keeps all of that header in memory.
    this.entries.set(structuredClone(token), { finding, until });
  }
}
