/** The longest delay that Node's timers take. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

/** Whether the promise settles within `ms`. A rejection in that time is passed on. */
export async function settlesWithin(ms: number, promise: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => (timer = setTimeout(resolve, ms, false)));
  try {
    return await Promise.race([promise.then(() => true), late]);
  } finally {
    clearTimeout(timer);
  }
}

/** Waits for the promise, but no longer than until the signal aborts. */
export async function untilAborted(promise: Promise<unknown>, signal?: AbortSignal): Promise<void> {
  let unwatch: (() => void) | undefined;
  const aborted = new Promise<void>((resolve) => (unwatch = signal && watchSignal(signal, resolve)));
  await Promise.race([promise, aborted]).finally(unwatch);
}

export function sleep(ms: number): Promise<void> {
  return new Promise((wake) => setTimeout(wake, ms));
}

/** Polls while the condition holds, for at most `ms`. Use it only where there is no event to wait for. */
export async function waitWhile(holds: () => boolean, ms: number, everyMs: number): Promise<void> {
  const deadline = performance.now() + ms;
  while (holds() && performance.now() < deadline) await sleep(everyMs);
}

/** A promise that never settles. It is new each time, since a shared one would keep all its waiters in memory. */
export function never<Value>(): Promise<Value> {
  return new Promise(() => {});
}

export function ignore(): void {}

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function notifyWatchers(this: AbortSignal): void {
  for (const watcher of watchers.get(this) ?? []) watcher();
}

/**
 * Calls the watcher when the signal aborts, or at once if it has. Returns a function that stops watching. A signal
 * gets one listener however many calls share it, since Node warns above ten.
 */
export function watchSignal(signal: AbortSignal, watcher: () => void): () => void {
  if (signal.aborted) {
    watcher();
    return ignore;
  }
  const all = watchers.get(signal) ?? new Set();
  if (all.size === 0) {
    watchers.set(signal, all);
    signal.addEventListener('abort', notifyWatchers);
  }
  all.add(watcher);
  return () => {
    if (all.delete(watcher) && all.size === 0) signal.removeEventListener('abort', notifyWatchers);
  };
}

/** Asks the items one after another, and gives the first answer that is truthy. */
export async function firstAnswer<Item, Answer>(
  items: readonly Item[],
  ask: (item: Item) => Promise<Answer> | undefined,
): Promise<Answer | undefined> {
  for (const item of items) {
    const answer = await ask(item);
    if (answer) return answer;
  }
  return undefined;
}
