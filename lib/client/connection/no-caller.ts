import { AsyncResource } from 'node:async_hooks';

const AT_LOAD = new AsyncResource('McpConnection');

/**
 * Runs work on a shared connection outside the async context of whoever set it off. Otherwise one user's
 * `AsyncLocalStorage` would stay with the connection, and reach the entry's `headers` for every ping and list.
 */
export function asNoCaller<Value>(work: () => Value): Value {
  return AT_LOAD.runInAsyncScope(work);
}
