/** A map with a fixed capacity. When it is full, the entry that was used least recently goes. */
export class RecentMap<Key, Value> {
  private readonly entries = new Map<Key, Value>();

  /** `onDropped` gets each value that leaves, whether it is pushed out, replaced or removed. */
  constructor(
    private readonly capacity: number,
    private readonly onDropped?: (value: Value) => void,
  ) {}

  get size(): number {
    return this.entries.size;
  }

  get(key: Key): Value | undefined {
    const value = this.entries.get(key);
    if (value !== undefined && this.entries.delete(key)) this.entries.set(key, value);
    return value;
  }

  /** Setting `undefined` removes the entry. */
  set(key: Key, value: Value | undefined): void {
    const { entries } = this;
    this.drop(key);
    if (value !== undefined) entries.set(key, value);
    if (entries.size > this.capacity) this.drop(entries.keys().next().value as Key);
  }

  clear(): void {
    for (const key of this.entries.keys()) this.drop(key);
  }

  private drop(key: Key): void {
    const value = this.entries.get(key);
    if (this.entries.delete(key)) this.onDropped?.(value as Value);
  }
}
