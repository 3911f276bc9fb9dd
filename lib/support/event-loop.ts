import { setImmediate } from 'node:timers';
import { type Context, createContext, Script } from 'node:vm';
import { isObject } from './json.js';

const SLICE_MS = 10;

/** When long work has to let the event loop turn. All such work shares it, so ten jobs delay a route no more than one. */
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

/** `items.map(work)` for a list of any length. What `work` leaves waiting goes on beside the later items. */
export async function mapInTurns<Item, Result>(
  items: Iterable<Item>,
  work: (item: Item) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    // Awaited either way, so that the promise jobs of earlier items count against the slice.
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
  const value = attempt(ms, work);
  if (value !== undefined) return value;
  // A container that is being throttled may have stood still for the whole time, which says nothing of the work.
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 < ms / 10 ? attempt(ms, work) : undefined;
}

function attempt<Value>(ms: number, work: () => Value): Value | undefined {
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
