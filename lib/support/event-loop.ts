import { setImmediate } from 'node:timers';
import { type Context, createContext, Script } from 'node:vm';
import { isObject } from './json.js';

// Keeps long work from blocking the event loop: loops yield in time slices, and what cannot yield is stopped.

const SLICE_MS = 10;

/** When the current time slice ends. All long work shares one, so ten long loops delay a request no more than one does. */
let sliceEndsAt: number | undefined;

/** Whether long work has had its share of this turn of the event loop, and should `await nextTurn()`. */
export function shouldYield(): boolean {
  const now = performance.now();
  if (sliceEndsAt === undefined) {
    sliceEndsAt = now + SLICE_MS;
    setImmediate(() => (sliceEndsAt = undefined));
  }
  return now > sliceEndsAt;
}

/** Lets timers and I/O run, which awaiting a settled promise does not. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Runs one step of long work: now if this turn of the event loop has time left for it, and else in a later one. */
export async function inTurn<Value>(step: () => Value): Promise<Value> {
  while (shouldYield()) await nextTurn();
  return step();
}

/** `items.map(work)` that yields to the event loop on a long list. It does not await what `work` returns. */
export async function mapInTurns<Item, Result>(
  items: Iterable<Item>,
  work: (item: Item) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    // Await even without yielding, so that the microtasks of earlier items run now and count against the slice.
    if (results.push(work(item)) % 16 === 0) await (shouldYield() && nextTurn());
  }
  return results;
}

const RUN = new Script('work()');
let context: Context | undefined;

/**
 * Runs synchronous work, and gives `undefined` if it had to be stopped after `ms`. Nothing else can stop a regular
 * expression that backtracks. It costs about 0.1 ms, and stopped work runs no `finally`, so the work must not leave
 * shared state half changed. Work that got almost no CPU in that time is started once more.
 */
export function withinTime<Value>(ms: number, work: () => Value): Value | undefined {
  const before = process.cpuUsage();
  const value = runLimited(ms, work);
  if (value !== undefined) return value;
  // A throttled container may have been paused for the whole time. That does not show that the work is slow.
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 < ms / 10 ? runLimited(ms, work) : undefined;
}

function runLimited<Value>(ms: number, work: () => Value): Value | undefined {
  let value: Value | undefined;
  context ??= createContext();
  context.work = () => void (value = work());
  try {
    RUN.runInContext(context, { timeout: Math.ceil(ms), displayErrors: false });
  } catch (error) {
    if (!isObject(error) || error.code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
  } finally {
    context.work = undefined;
  }
  return value;
}
