import { isObservable, type Observable, takeWhile } from 'rxjs';
import { type Chunk, ChunkList } from '../support/chunk-list.js';
import { fileLabelOf, fileLabels } from '../support/file-label.js';
import { nextTurn, shouldYield } from '../support/turns.js';
import type { Call } from './call.js';
import { maxResultBytes, resultTooLarge } from './result-size.js';

/** Nest's, known by its shape. */
interface StreamableFile {
  getStream(): unknown;
  getHeaders(): { type?: string; disposition?: unknown };
}

const VALUES_PER_CHECK = 1024;

/** The last value of an Observable or an async iterable, which an abort stops. Any other value is itself. */
export function lastValue(value: unknown, call: Call): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (isObservable(value)) return lastEmitted(value, call);
  if ('getStream' in value && 'getHeaders' in value) return readFile(value as StreamableFile, call);
  return Symbol.asyncIterator in value ? lastYielded(value as AsyncIterable<unknown>, call) : value;
}

async function readFile(file: StreamableFile, call: Call): Promise<unknown> {
  const content = await lastValue(file.getStream(), call);
  const { type, disposition } = file.getHeaders();
  if (ArrayBuffer.isView(content)) fileLabels.set(content, fileLabelOf(type, disposition));
  return content;
}

function lastEmitted(source: Observable<unknown>, call: Call): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let last: unknown;
    // An Observable cannot be made to wait, so one that never lets a timer fire has its timeout checked here.
    const isWanted = (_value: unknown, index: number): boolean => {
      if (index % VALUES_PER_CHECK === VALUES_PER_CHECK - 1) call.clock.check();
      return !call.failure;
    };
    call.onAbort(reject);
    const subscription = source.pipe(takeWhile(isWanted)).subscribe({
      next: (value) => (last = value),
      error: reject,
      complete: () => resolve(last),
    });
    call.onAbort(() => subscription.unsubscribe());
  });
}

/** The chunks of a stream of bytes or text are parts of one value, so they are joined. */
async function lastYielded(source: AsyncIterable<unknown>, call: Call): Promise<unknown> {
  const isStream = 'pipe' in source || 'getReader' in source;
  const isPart = (value: unknown): value is Chunk =>
    ArrayBuffer.isView(value) || (isStream && typeof value === 'string');
  const parts = new ChunkList();
  let last: unknown = isStream ? '' : undefined;
  for await (last of source) {
    if (shouldYield()) await nextTurn();
    call.throwIfAborted();
    if (!isPart(last)) continue;
    parts.add(last);
    if (parts.bytes > maxResultBytes(call)) throw resultTooLarge(call);
  }
  return isPart(last) ? parts.whole() : last;
}
