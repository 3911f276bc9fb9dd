import { z } from 'zod';
import { count, milliseconds, onUse, options, withMethods } from '../../support/check-options.js';

/**
 * Where and how the tools with `task` run.
 *
 * A task's id is sent only once the task is stored. If only the tool's own guards sign the user in, they run
 * again each time that the task is polled. The answer to a job's question is taken only from a request that
 * passes the tool's scopes and guards.
 */
export interface McpTasksOptions {
  /**
   * A `BullMqQueue`, from `nestjs-mcp-tools/bullmq`. Default: this process's memory, where large values are
   * kept outside the JavaScript heap.
   */
  queue?: { readonly isDurable: true };
  /** How long a task exists, from when it is queued. A job that is still running then is aborted. Default: 24 h. */
  ttlMs?: number;
  /**
   * How many jobs this process runs at once. Default: 10.
   *
   * - Callers take turns, so a caller's next job waits for a free slot and for at most one job of each other
   *   caller.
   * - A job with more than about 48 KiB of arguments starts only when its worker has room for them, in half
   *   of `limits.maxPendingBytes`. Jobs with shorter arguments pass it meanwhile.
   * - A job that waits for its user's answer frees its slot. Before BullMQ 6.4, a worker whose slots are all
   *   taken uses that slot only once one of its jobs has ended.
   */
  concurrency?: number;
  /** How long a client without the tasks extension waits for the result before it gets an id. Default: 20 s. */
  waitMs?: number;
  /** `false` makes a replica that queues tasks and answers for them, and runs none. Default: `true`. */
  worker?: boolean;
  /**
   * The headers and properties of the request to store with a task although they are credentials or not plain
   * data, such as `['authorization', 'session']`. A property is stored as JSON. With `'authorization'`, the
   * job also gets `auth.token`. Default: none.
   *
   * Without this option:
   * - A job has the headers, `query`, `params` and `hostname`, less the credentials. It has `request.user`
   *   and the token's claims as JSON, and plain data that middleware and guards have added, dates included.
   * - The credentials are `Authorization`, cookies, the session, and any header or query parameter that is
   *   named like a key, a token or a secret.
   * - Any other value that contains a credential is left out, and throws when it is read. Of the cookies and
   *   the session, only values that are named like secrets, and cookies that look random, are searched for in
   *   other values. A credential of under eight characters is not searched for.
   * - A property under a symbol is not kept. A job has no `context.mcp`, and no network address of its
   *   caller.
   *
   * Under `server.actAs`, a job gets a new credential when it starts, and passes its scopes and guards again.
   * For those guards it also has the session's plain data, and Passport's `isAuthenticated`.
   *
   * If a job puts another user on its request, its calls have no identity, and so no per-user connection. To
   * act as somebody else, pass a new `request` to the call.
   */
  keep?: readonly string[];
}

export const tasksOptions = onUse(() =>
  options({
    queue: withMethods('a BullMqQueue, from nestjs-mcp-tools/bullmq', 'open', 'add', 'work'),
    ttlMs: milliseconds.int(),
    concurrency: count,
    waitMs: milliseconds.or(z.literal(0)),
    worker: z.boolean(),
    keep: z.array(
      z
        .string()
        .regex(
          /^[\w!#$%&'+.^`|~-]+$/,
          "expected the name of a header or a property, such as 'authorization'",
        ),
      "expected the names of headers or properties, such as ['authorization']",
    ),
  }).partial(),
);
