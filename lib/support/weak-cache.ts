/** Lets everyone who asks for a key share one value, for as long as any of them holds it. */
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
