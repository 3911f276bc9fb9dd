import { isObservable, type Observable } from 'rxjs';
import type { Call } from './call.js';
import { maxResultBytes, resultTooLarge } from './result-size.js';

/** The last value of an Observable or an async iterable, which an abort stops. Any other value is itself. */
export function lastValue(value: unknown, call: Call): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (isObservable(value)) return lastEmitted(value, call);
  // Nest's `StreamableFile`.
  if ('getStream' in value && 'getHeaders' in value)
    return lastValue((value.getStream as () => unknown)(), call);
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

/** The chunks of a stream of bytes or text are parts of one value, so they are joined. */
async function lastYielded(source: AsyncIterable<unknown>, call: Call): Promise<unknown> {
  const isStream = 'pipe' in source || 'getReader' in source;
  const isPart = (value: unknown): value is string | Uint8Array =>
    ArrayBuffer.isView(value) || (isStream && typeof value === 'string');
  const parts: (string | Uint8Array)[] = [];
  let size = 0;
  let last: unknown = isStream ? '' : undefined;
  for await (last of source) {
    call.throwIfAborted();
    if (!isPart(last)) continue;
    size += Buffer.byteLength(last);
    if (size > maxResultBytes(call)) throw resultTooLarge(call);
    parts.push(last);
  }
  if (!isPart(last)) return last;
  if (parts.every((part) => typeof part === 'string')) return parts.join('');
  return Buffer.concat(parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : part)));
}
