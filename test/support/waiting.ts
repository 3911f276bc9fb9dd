import { setTimeout as sleep } from 'node:timers/promises';

export function deferred() {
  let resolve, reject;
  const promise = new Promise((...settle) => ([resolve, reject] = settle));
  return { promise, resolve, reject };
}

export const never = () => new Promise(() => {});

/** For a change that sends no event. Resolves to the first truthy value. */
export async function until(check, limitMs = 20_000) {
  for (const deadline = Date.now() + limitMs; Date.now() < deadline; await sleep(10)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`Still not true: ${check}`);
}

export function aborted(signal) {
  return new Promise((resolve) =>
    signal.aborted ? resolve(signal.reason) : signal.addEventListener('abort', () => resolve(signal.reason)),
  );
}

/** The error of a promise that has to reject. */
export function failureOf(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, and got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}
