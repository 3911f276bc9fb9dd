/** A part of an allowance. It is free again once everyone who holds it has released it. */
export interface Share {
  /** Adds a holder, who has to call `release` too. */
  hold(): Share;
  release(): void;
}

/** Bounds how many things are in flight at once, and their size. A single one always fits, whatever its size. */
export class Allowance {
  private count = 0;
  private bytes = 0;

  constructor(
    readonly maxCount: number,
    readonly maxBytes: number,
  ) {}

  get hasMaxCount(): boolean {
    return this.count >= this.maxCount;
  }

  /** `undefined` if there is no room. */
  take(bytes: number): Share | undefined {
    if (this.hasMaxCount || (this.count > 0 && this.bytes + bytes > this.maxBytes)) return undefined;
    this.count++;
    this.bytes += bytes;
    let holders = 1;
    const share: Share = {
      hold: () => (holders++, share),
      release: () => {
        if (--holders !== 0) return;
        this.count--;
        this.bytes -= bytes;
      },
    };
    return share;
  }
}
