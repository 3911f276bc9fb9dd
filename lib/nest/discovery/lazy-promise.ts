/** A promise whose work starts when it is first awaited. */
export class LazyPromise<Value> extends Promise<Value> {
  static override readonly [Symbol.species] = Promise;
  private started?: Promise<Value>;

  constructor(private readonly start: () => Promise<Value>) {
    super(() => {});
  }

  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    return (this.started ??= this.start()).then(onFulfilled, onRejected);
  }
}
