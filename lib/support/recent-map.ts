/** A map with a fixed capacity. When it is full, the entry that was used least recently goes. */
export class RecentMap<Key, Value> {
  private readonly entries = new Map<Key, Value>();
  /** It is at the end already, and to move an entry makes the map rebuild its table every so often. */
  private newest?: Key;

  /** `onDropped` gets each value that leaves, whether it is pushed out, replaced or removed. */
  constructor(
    private readonly capacity: number,
    private readonly onDropped?: (value: Value) => void,
  ) {}

  get size(): number {
    return this.entries.size;
  }

  keys(): Iterable<Key> {
    return this.entries.keys();
  }

  get(key: Key): Value | undefined {
    const value = this.entries.get(key);
    if (value !== undefined && key !== this.newest && this.entries.delete(key)) this.append(key, value);
    return value;
  }

  /** Setting `undefined` removes the entry. */
  set(key: Key, value: Value | undefined): void {
    const { entries } = this;
    this.drop(key);
    if (value !== undefined) this.append(key, value);
    if (entries.size > this.capacity) this.drop(entries.keys().next().value as Key);
  }

  clear(): void {
    for (const key of this.entries.keys()) this.drop(key);
  }

  private append(key: Key, value: Value): void {
    this.entries.set(key, value);
    this.newest = key;
  }

  private drop(key: Key): void {
    if (key === this.newest) this.newest = undefined;
    const value = this.entries.get(key);
    if (this.entries.delete(key)) this.onDropped?.(value as Value);
  }
}
