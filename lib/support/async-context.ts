import { AsyncResource } from 'node:async_hooks';

/** The async context in which this module was loaded, before there was any caller. */
const AT_LOAD = new AsyncResource('McpShared');

/**
 * Binds a function to an async context that belongs to no caller. Use it for work that callers share: a timer or
 * socket keeps the `AsyncLocalStorage` of whoever created it, so one user's store would show up in later work.
 */
export function outsideCallers<F extends (...args: never[]) => unknown>(fn: F): F {
  return function (this: unknown, ...args: never[]) {
    // A resource for each run, so that an `enterWith` inside `fn` cannot leave its store on the shared one.
    const scope = AT_LOAD.runInAsyncScope(() => new AsyncResource('McpShared'));
    return scope.runInAsyncScope(() => fn.apply(this, args));
  } as F;
}
