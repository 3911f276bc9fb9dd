/** A map with a fixed capacity. When it is full, the entry that was used least recently goes. */
export class RecentMap<Key, Value> {
  private readonly entries = new Map<Key, Value>();

  constructor(private readonly capacity: number) {}

  get size(): number {
    return this.entries.size;
  }

  get(key: Key): Value | undefined {
    const value = this.entries.get(key);
    if (value !== undefined) this.set(key, value);
    return value;
  }

  /** Setting `undefined` removes the entry. */
  set(key: Key, value: Value | undefined): void {
    const { entries } = this;
    entries.delete(key);
    if (value !== undefined) entries.set(key, value);
    if (entries.size > this.capacity) entries.delete(entries.keys().next().value as Key);
  }
}
