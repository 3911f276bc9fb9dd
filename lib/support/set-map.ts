const NONE: ReadonlySet<never> = new Set();

/** A map from each key to a set of values. A key goes with its last value. */
export class SetMap<Key, Value> {
  private readonly sets = new Map<Key, Set<Value>>();

  get(key: Key): ReadonlySet<Value> {
    return this.sets.get(key) ?? NONE;
  }

  keys(): Iterable<Key> {
    return this.sets.keys();
  }

  add(key: Key, value: Value): void {
    const set = this.sets.get(key);
    if (set) set.add(value);
    else this.sets.set(key, new Set([value]));
  }

  delete(key: Key, value: Value): void {
    const set = this.sets.get(key);
    if (set?.delete(value) && set.size === 0) this.sets.delete(key);
  }
}
