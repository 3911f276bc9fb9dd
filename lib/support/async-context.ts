import { AsyncResource } from 'node:async_hooks';

/** The async context in which this module was loaded, before there was any caller. */
const AT_LOAD = new AsyncResource('McpShared');

/** Where every version of `@opentelemetry/api` keeps what the app has registered. */
const OPEN_TELEMETRY = Symbol.for('opentelemetry.js.api.1');

interface TraceContexts {
  active(): unknown;
  with(context: unknown, work: () => void): void;
}

/** Runs `work` in an async context with no `AsyncLocalStorage` stores. Only the active OpenTelemetry trace is kept. */
export function inCleanContext(work: () => void): void {
  const traces = (globalThis as { [OPEN_TELEMETRY]?: { context?: TraceContexts } })[OPEN_TELEMETRY]?.context;
  if (traces) cleanScope().runInAsyncScope(traces.with, traces, traces.active(), work);
  else cleanScope().runInAsyncScope(work);
}

/**
 * Binds a function to an async context that belongs to no caller. Use it for work that callers share: a timer or
 * socket keeps the `AsyncLocalStorage` of whoever created it, so one user's store would show up in later work.
 */
export function outsideCallers<F extends (...args: never[]) => unknown>(fn: F): F {
  return function (this: unknown, ...args: never[]) {
    return cleanScope().runInAsyncScope(() => fn.apply(this, args));
  } as F;
}

/** Makes a new resource for each run, or an `enterWith` in one run would leave its store on `AT_LOAD` for all others. */
function cleanScope(): AsyncResource {
  return AT_LOAD.runInAsyncScope(() => new AsyncResource('McpShared'));
}
