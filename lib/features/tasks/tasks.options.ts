import { z } from 'zod';
import { count, milliseconds, onUse, options, withMethods } from '../../support/check-options.js';

/** Where and how the tools with `task` run. */
export interface McpTasksOptions {
  /** A `BullMqQueue`, from `nestjs-mcp-tools/bullmq`. Default: this process's memory. */
  queue?: { readonly isDurable: true };
  /** How long a task exists, from when it is queued. A job that is still running then is aborted. Default: 24 h. */
  ttlMs?: number;
  /** How many jobs this process runs at once. Default: 10. */
  concurrency?: number;
  /** How long a client without the tasks extension waits for the result before it gets an id. Default: 20 s. */
  waitMs?: number;
  /** `false` makes a replica that queues tasks and answers for them, and runs none. Default: `true`. */
  worker?: boolean;
  /**
   * What a job gets of its request besides the plain data: headers that hold a credential, and properties that are not
   * plain data, such as `'session'`. With `'authorization'`, it also gets `auth.token`. Default: none.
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
