import { SetMap } from './collections.js';
import { watchSignal } from './waiting.js';

/**
 * A limit on something that many hold at once, such as calls or bytes. The first half is open to all. Beyond it,
 * nobody gets more than is then left, so one greedy holder stops at three quarters and leaves room for the others.
 */
export class SharedLimit {
  used = 0;
  /** The amount by holder's name. `tryResize` adds only shares above half the limit, so below that no name is worked out. */
  readonly held = new Map<string, number>();
  /** The attempts of the shares that wait for room, by holder's name. An attempt says whether it has succeeded. */
  readonly waiting = new SetMap<string, () => boolean>();
  private isWaking = false;

  constructor(readonly limit: number) {}

  /** Lets the waiting shares try again. That is in a later turn, so that what was just given up can be collected first. */
  wake(): void {
    if (this.isWaking || this.waiting.size === 0) return;
    this.isWaking = true;
    setImmediate(() => {
      this.isWaking = false;
      // Holders take turns: the one that has got room goes to the end, where this loop comes to it again.
      for (const name of this.waiting.keys()) {
        const [oldest] = this.waiting.get(name);
        if (oldest?.()) this.waiting.moveToEnd(name);
      }
    });
  }
}

/** The rule of a `SharedLimit`, for amounts that are counted elsewhere, as in Redis. `held` is the holder's part of `used`. */
export function hasFairRoom(limit: number, used: number, held: number, amount: number): boolean {
  return used + amount <= limit / 2 || Math.min(held, Math.max(used - limit / 2, 0)) + amount <= limit - used;
}

/** Whoever takes a share. */
export interface Holder {
  /**
   * The holder's own name, and then that of any group that it is in, such as all callers of one tool. A group may hold
   * twice as much as is left, so that its greediest member is stopped before the others are.
   */
  holderNames(): string[];
}

export function holderNamed(name: string): Holder {
  return { holderNames: () => [name] };
}

/** One holder's part of a `SharedLimit`. It starts at zero. */
export class Share {
  amount = 0;
  private names?: string[];

  constructor(
    private readonly pool: SharedLimit,
    /** Without a holder, the share may take whatever is left. */
    private readonly holder?: Holder,
  ) {}

  /** Returns false, and changes nothing, if there is no room. The only share of a pool always has room. */
  tryResize(amount: number): boolean {
    const { used, limit, held } = this.pool;
    const others = used - this.amount;
    if (amount > this.amount && others > 0 && others + amount > limit / 2) {
      const names = this.names ?? this.holder?.holderNames() ?? [];
      const own = this.names ? this.amount : 0;
      const most = Math.max(
        0,
        ...names.map((name, index) => Math.floor(((held.get(name) ?? 0) - own) / (index > 0 ? 2 : 1))),
      );
      if (most + amount > limit - others) return false;
      this.resize(0);
      this.names = names;
    }
    this.resize(amount);
    return true;
  }

  /**
   * Waits until there is room. Resolves to false, and changes nothing, if the signal aborts first. A share that is taken
   * this way counts as at most half the limit, and so does all that its holder has. So no one holder keeps others waiting.
   */
  async whenResized(wanted: number, signalOf?: () => AbortSignal): Promise<boolean> {
    const { pool } = this;
    const amount = Math.min(wanted, pool.limit / 2);
    const [name = ''] = (this.names ??= this.holder?.holderNames().slice(0, 1) ?? []);
    if (this.tryResize(amount)) return true;
    return new Promise((resolve) => {
      const end = (hasRoom: boolean): boolean => {
        pool.waiting.delete(name, attempt);
        resolve(hasRoom);
        return hasRoom;
      };
      const attempt = (): boolean => this.tryResize(amount) && (unwatch?.(), end(true));
      pool.waiting.add(name, attempt);
      // The holder's next share may be smaller, and fit.
      const unwatch = signalOf && watchSignal(signalOf(), () => (end(false), pool.wake()));
    });
  }

  /** Replaces the estimate that `whenResized` was given. */
  correct(amount: number): void {
    this.resize(Math.min(amount, this.pool.limit / 2));
  }

  /** Sets the amount whether there is room or not. */
  resize(amount: number): void {
    const { pool, names } = this;
    const change = amount - this.amount;
    this.amount = amount;
    pool.used += change;
    if (change < 0) pool.wake();
    if (!names) return;
    for (const name of names) {
      const sum = (pool.held.get(name) ?? 0) + change;
      if (sum > 0) pool.held.set(name, sum);
      else pool.held.delete(name);
    }
  }
}
