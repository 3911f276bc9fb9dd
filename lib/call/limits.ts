/** Bounds on calls and requests. */
export interface Limits {
  /** How long a call may go without a result or progress. Default: 60 s. */
  timeoutMs: number;
  /** How long a call may take in all, progress and questions included. Default: 30 min. */
  maxTotalMs: number;
  /** How long `app.close()` waits for running calls. Default: 10 s. */
  shutdownMs: number;
  /** The size of one MCP request. Default: 4 MiB. */
  maxRequestBytes: number;
  /** How deeply JSON may nest. Default: 64. */
  maxDepth: number;
  /** The size of one result, as JSON. Default: 8 MiB. */
  maxResultBytes: number;
  /** How many notification streams one process holds open. Default: 10,000. */
  maxStreams: number;
  /** How many calls of MCP clients may wait for an answer from their user. Default: 10,000. */
  maxOpenQuestions: number;
  /** How many calls of MCP clients may run at once. Default: 4,000. */
  maxCalls: number;
  /** How much memory the requests in progress may take in all. Default: 128 MiB. */
  maxPendingBytes: number;
  /** How much output may wait for clients that are slow to read it. Default: 128 MiB. */
  maxUnsentBytes: number;
  /** How many JSON values a request may have besides a tool's arguments. Default: 10,000. */
  maxProtocolValues: number;
  /** How many tasks are kept in memory, or may wait in Redis. Default: 10,000. */
  maxTasks: number;
  /** How much memory the tasks may take with their results, if they are kept there. Default: 128 MiB. */
  maxTaskBytes: number;
}

export const DEFAULT_LIMITS: Limits = {
  timeoutMs: 60_000,
  maxTotalMs: 30 * 60_000,
  shutdownMs: 10_000,
  maxRequestBytes: 4 * 1024 * 1024,
  maxDepth: 64,
  maxResultBytes: 8 * 1024 * 1024,
  maxStreams: 10_000,
  maxOpenQuestions: 10_000,
  maxCalls: 4000,
  maxPendingBytes: 128 * 1024 * 1024,
  maxUnsentBytes: 128 * 1024 * 1024,
  maxProtocolValues: 10_000,
  maxTasks: 10_000,
  maxTaskBytes: 128 * 1024 * 1024,
};
