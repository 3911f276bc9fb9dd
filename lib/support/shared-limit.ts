/**
 * A limit on something that many hold at once, such as calls or bytes. The first half is open to all. Beyond it,
 * nobody gets more than is then left, so one greedy holder stops at three quarters and leaves room for the others.
 */
export class SharedLimit {
  used = 0;
  /** The amount by holder's name. It has only shares taken above half the limit, so below that no name is worked out. */
  readonly held = new Map<string, number>();

  constructor(readonly limit: number) {}
}

/** Whoever takes a share. The share counts against each of the holder's names. */
export interface Holder {
  holderNames(): string[];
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
      const most = Math.max(0, ...names.map((name) => held.get(name) ?? 0)) - (this.names ? this.amount : 0);
      if (most + amount > limit - others) return false;
      this.resize(0);
      this.names = names;
    }
    this.resize(amount);
    return true;
  }

  /** Sets the amount whether there is room or not. */
  resize(amount: number): void {
    const { pool, names } = this;
    const change = amount - this.amount;
    this.amount = amount;
    pool.used += change;
    if (!names) return;
    for (const name of names) {
      const sum = (pool.held.get(name) ?? 0) + change;
      if (sum > 0) pool.held.set(name, sum);
      else pool.held.delete(name);
    }
  }
}
