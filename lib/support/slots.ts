/**
 * A collection for items that are added and deleted on every call. It reuses array slots, because a Set or a Map
 * used that way causes more garbage collection than the calls themselves.
 */
export class Slots<Item> {
  private readonly items: (Item | undefined)[] = [];
  private readonly free: number[] = [];
  private waiting?: (() => void)[];

  get size(): number {
    return this.items.length - this.free.length;
  }

  /** Returns the item's slot. It is given out again after `delete`. */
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

  whenEmpty(): Promise<void> {
    return new Promise((resolve) => (this.size === 0 ? resolve() : (this.waiting ??= []).push(resolve)));
  }
}
