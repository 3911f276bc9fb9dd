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

const VALUE_BYTES = 8;
const CONTAINER_BYTES = 48;

/**
 * Roughly the memory that parsed JSON takes. The length of its text would not do: `{}` is two bytes there, and some
 * fifty on the heap. It does not recurse, since a remote chooses how deeply its data nests.
 */
export function bytesHeldBy(data: unknown): number {
  const containers: object[] = [];
  const ownBytes = (value: unknown): number => {
    if (typeof value === 'string') return VALUE_BYTES + Buffer.byteLength(value);
    if (typeof value !== 'object' || value === null) return VALUE_BYTES;
    containers.push(value);
    return CONTAINER_BYTES;
  };
  let bytes = ownBytes(data);
  for (let next = containers.pop(); next; next = containers.pop()) {
    if (Array.isArray(next)) for (const item of next) bytes += ownBytes(item);
    else for (const key in next) bytes += key.length + ownBytes(next[key as keyof object]);
  }
  return bytes;
}
