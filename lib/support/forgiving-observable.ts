import { Observable, type Observer, type OperatorFunction, Subscriber, type Subscription } from 'rxjs';

/**
 * An Observable whose subscribers may throw or reject, also behind `pipe`. RxJS would report that as an uncaught
 * exception, which ends the process. Here it goes to `onFailure`, and the subscriber gets the next value as usual.
 */
export class ForgivingObservable<Value> extends Observable<Value> {
  constructor(
    source: Observable<Value>,
    private readonly onFailure: (error: unknown) => void,
  ) {
    super((subscriber) => source.subscribe(subscriber));
  }

  override pipe(...operators: OperatorFunction<never, unknown>[]): never {
    const piped = Reflect.apply(super.pipe, this, operators) as Observable<unknown>;
    return new ForgivingObservable(piped, this.onFailure) as never;
  }

  override subscribe(
    first?: Partial<Observer<Value>> | ((value: Value) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's own subscriber, which passes errors down the pipe.
    if (first instanceof Subscriber) return super.subscribe(first);
    const observer = typeof first === 'object' && first ? first : { next: first, error, complete };
    const attempt = (step: () => unknown): void =>
      void new Promise((resolve) => resolve(step())).catch(this.onFailure);
    return super.subscribe({
      next: (value) => attempt(() => observer.next?.(value)),
      error: (cause: unknown) =>
        attempt(() => (observer.error ? observer.error(cause) : this.onFailure(cause))),
      complete: () => attempt(() => observer.complete?.()),
    });
  }
}
