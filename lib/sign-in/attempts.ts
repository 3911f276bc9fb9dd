import { isIPv6 } from 'node:net';
import type { NodeRequest } from '../nest/first-middleware.js';
import { keyOf, type RecordStore } from '../store/record.store.js';
import type { Log } from '../support/log.js';
import type { Seal } from '../support/seal.js';
import { ignore } from '../support/waiting.js';
import { SignInRefusal } from './refusal.js';

/**
 * The most that is allowed in so many minutes. Anybody can do these things without an account, but for the last two. The
 * limits by address are wide, since a hosted assistant or an office has few addresses for many users.
 */
const LIMITS = {
  'wrong passwords for a name from an address': { most: 10, minutes: 15 },
  'wrong passwords from an address': { most: 100, minutes: 15 },
  'wrong passwords for a name': { most: 50, minutes: 15 },
  'open sign-ins from an address': { most: 200, minutes: 15 },
  'open sign-ins': { most: 10_000, minutes: 15 },
  'registrations from an address': { most: 100, minutes: 10 },
  'registrations in a day from an address': { most: 1000, minutes: 24 * 60 },
  registrations: { most: 20_000, minutes: 24 * 60 },
  'fetches for an address': { most: 200, minutes: 15 },
  'client assertions from an address': { most: 5000, minutes: 15 },
  'sign-ins of a user': { most: 300, minutes: 24 * 60 },
  'refreshes of a grant': { most: 100, minutes: 60 },
};

/** A limit, and whom it is counted for. */
export type Attempt = readonly [limit: keyof typeof LIMITS, holder?: string];

interface Count {
  readonly count: number;
  readonly until: number;
}

/** Counts attempts in the store, so that a limit holds for all replicas together. */
export class Attempts {
  private lastWarning = '';

  constructor(
    private readonly store: RecordStore,
    private readonly seal: Seal,
    private readonly log: Log,
  ) {}

  /** Counts against all of the limits, or rejects with a 429 and counts against none. */
  async count(...attempts: Attempt[]): Promise<void> {
    for (const [index, attempt] of attempts.entries()) {
      const waitMs = await this.add(attempt, 1);
      if (waitMs === 0) continue;
      await this.giveBack(...attempts.slice(0, index));
      this.warn(attempt[0]);
      const minutes = Math.ceil(waitMs / 60_000);
      const message = `There have been too many attempts. Try again in ${minutes === 1 ? 'a minute' : `${minutes} minutes`}.`;
      throw new SignInRefusal(429, 'too_many_requests', message, {
        retryAfterSeconds: Math.ceil(waitMs / 1000),
      });
    }
  }

  /** For attempts that turned out well. It never rejects. */
  async giveBack(...attempts: Attempt[]): Promise<void> {
    await Promise.all(attempts.map((attempt) => this.add(attempt, -1).catch(ignore)));
  }

  /** Resolves to 0, or to how long the holder has to wait if there is no room. */
  private async add([limit, holder = '']: Attempt, step: 1 | -1): Promise<number> {
    const { most, minutes } = LIMITS[limit];
    let waitMs = 0;
    // The alias cannot be guessed from a name, which may be a password that was typed in the wrong field.
    await this.store.update<Count>(keyOf('Attempts', this.seal.aliasOf(`${limit} ${holder}`)), (stored) => {
      const now = Date.now();
      const { count, until } =
        stored && stored.until > now ? stored : { count: 0, until: now + minutes * 60_000 };
      waitMs = count + step > most ? until - now : 0;
      if (waitMs > 0) return undefined;
      return count + step > 0 ? { value: { count: count + step, until }, ttlMs: until - now } : 'remove';
    });
    return waitMs;
  }

  private warn(limit: string): void {
    const hint = limit.endsWith('an address')
      ? ' Behind a proxy, all users have one address unless the app trusts that proxy.'
      : '';
    if (limit !== this.lastWarning) this.log.warn(`The sign-in has reached its limit of ${limit}.${hint}`);
    this.lastWarning = limit;
  }
}

/** A request's address for a limit. Some proxies add the port to it, and one party has a whole /64 of IPv6. */
export function addressOf({ ip, socket }: NodeRequest): string {
  const given = ip ?? socket.remoteAddress ?? '';
  const address = (/(?:\d+\.){3}\d+|(?<=\[).*(?=\])/.exec(given)?.[0] ?? given).replace(
    /^::ffff:(?=.*\.)/,
    '',
  );
  if (!isIPv6(address)) return address;
  const [before = [], after = []] = address.split('::').map((part) => part.split(':').filter(Boolean));
  const zeros = Array<string>(8 - before.length - after.length).fill('0');
  return [...before, ...zeros, ...after].slice(0, 4).join(':');
}
