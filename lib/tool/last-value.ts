import { isObservable, type Observable } from 'rxjs';
import type { Call } from './call.js';

/** The last value of an Observable or an async iterable, which an abort stops. Any other value is itself. */
export function lastValue(value: unknown, call: Call): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (isObservable(value)) return lastEmitted(value, call);
  return Symbol.asyncIterator in value ? lastYielded(value as AsyncIterable<unknown>, call) : value;
}

function lastEmitted(source: Observable<unknown>, call: Call): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let last: unknown;
    const subscription = source.subscribe({
      next: (value) => (last = value),
      error: reject,
      complete: () => resolve(last),
    });
    call.onAbort((error) => {
      subscription.unsubscribe();
      reject(error);
    });
  });
}

async function lastYielded(source: AsyncIterable<unknown>, call: Call): Promise<unknown> {
  let last: unknown;
  for await (last of source) call.throwIfAborted();
  return last;
}
