/** The cache's value for a key. `make` gives it the first time, and even an `undefined` is kept. */
export function cached<Key, Value>(
  cache: Pick<Map<Key, Value>, 'get' | 'has'> & { set(key: Key, value: Value): unknown },
  key: Key,
  make: (key: Key) => NoInfer<Value>,
): Value {
  if (!cache.has(key)) cache.set(key, make(key));
  return cache.get(key) as Value;
}

interface RecentMapOptions<Key, Value> {
  /** Gets each value that leaves, whether it is pushed out, replaced or removed. */
  onDropped?(value: Value): void;
  /** How much of the capacity an entry takes. Default: 1. */
  weightOf?(key: Key): number;
}

/** An LRU cache: a map with a fixed capacity, which drops the least recently used entries when it is full. */
export class RecentMap<Key, Value> {
  private readonly entries = new Map<Key, Value>();
  /** The key that was used last. `get` need not move it, and each move makes the Map rebuild its table sooner. */
  private newest?: Key;
  private weight = 0;

  constructor(
    private readonly capacity: number,
    private readonly options: RecentMapOptions<Key, Value> = {},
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
    this.drop(key);
    if (value === undefined) return;
    this.append(key, value);
    this.weight += this.options.weightOf?.(key) ?? 1;
    while (this.weight > this.capacity) this.drop(this.entries.keys().next().value as Key);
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
    if (!this.entries.delete(key)) return;
    this.weight -= this.options.weightOf?.(key) ?? 1;
    this.options.onDropped?.(value as Value);
  }
}

const NONE: ReadonlySet<never> = new Set();

/** A map from each key to a set of values. A key is removed when its set becomes empty. */
export class SetMap<Key, Value> {
  private readonly sets = new Map<Key, Set<Value>>();

  get size(): number {
    return this.sets.size;
  }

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

  /** Makes a key the last of `keys`. */
  moveToEnd(key: Key): void {
    const set = this.sets.get(key);
    if (set && this.sets.delete(key)) this.sets.set(key, set);
  }
}

/** Holds items that come and go with every call. It reuses array slots, as a Set would make far more garbage. */
export class Slots<Item> {
  private readonly items: (Item | undefined)[] = [];
  private readonly free: number[] = [];
  private waiting?: (() => void)[];

  get size(): number {
    return this.items.length - this.free.length;
  }

  /** Returns the item's slot. After `delete`, another item may get the same slot. */
  add(item: Item): number {
    const slot = this.free.pop() ?? this.items.length;
    this.items[slot] = item;
    return slot;
  }

  get(slot: number): Item | undefined {
    return this.items[slot];
  }

  delete(slot: number): void {
    this.items[slot] = undefined;
    this.free.push(slot);
    if (this.waiting && this.size === 0) for (const wake of this.waiting.splice(0)) wake();
  }

  where(test: (item: Item) => boolean = () => true): Item[] {
    return this.items.filter((item): item is Item => item !== undefined && test(item));
  }

  /** Empties the collection. The slots that it gave out mean nothing afterwards. */
  takeAll(): Item[] {
    const all = this.where();
    this.items.length = this.free.length = 0;
    return all;
  }

  /** Resolves when `delete` has removed the last item, or at once if there is none. */
  whenEmpty(): Promise<void> {
    return new Promise((resolve) => (this.size === 0 ? resolve() : (this.waiting ??= []).push(resolve)));
  }
}

/** A cache that shares one value for each key, and forgets it once nobody else holds a reference to it. */
export class WeakCache<Value extends object> {
  private readonly values = new Map<string, WeakRef<Value>>();
  private readonly cleanUp = new FinalizationRegistry<string>((key) => {
    if (!this.values.get(key)?.deref()) this.values.delete(key);
  });

  get(key: string, make: () => Value): Value {
    const known = this.values.get(key)?.deref();
    if (known) return known;
    const value = make();
    this.values.set(key, new WeakRef(value));
    this.cleanUp.register(value, key);
    return value;
  }
}
