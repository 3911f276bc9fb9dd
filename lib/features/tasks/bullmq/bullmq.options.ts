import { z } from 'zod';
import { keyPrefixOf } from '../../../redis/key-prefix.js';
import { milliseconds, options } from '../../../support/check-options.js';
import { isObject } from '../../../support/json.js';

/** The options of `BullMqQueue`. */
export interface BullMqQueueOptions {
  /**
   * A `redis://` URL, the options of ioredis, or an ioredis client, of which only the options are used.
   * Sentinel works through those options. Redis Cluster is not supported, and nor is the `keyPrefix` of
   * ioredis: apps that share a Redis need a `name` or a `prefix` each.
   */
  connection: string | object;
  /** Apps that share a Redis need a name each. Default: `'nestjs-mcp-tools'`. */
  name?: string;
  /** BullMQ's prefix for keys. Default: `'bull'`. */
  prefix?: string;
  /**
   * How long a job's lock lasts if its worker does not renew it. Default: 30 s.
   *
   * Before a worker takes over a job whose lock has lapsed, it asks all workers over Redis's pub/sub whether
   * one has the job. So a worker that is paused, or blocks its event loop, keeps its jobs. It counts as dead
   * once its connection has closed, or after ten times this duration. A worker that is cut off from a Redis
   * which the others still reach cannot be told from a dead one.
   */
  lockDuration?: number;
  /** How often workers look for the jobs of dead ones. Default: 5 s. */
  stalledInterval?: number;
}

const NO_CONNECTION =
  'expected a URL such as redis://localhost:6379, the options of ioredis, or an ioredis client';

export const bullMqOptions = options({
  connection: z
    .custom((value) => (typeof value === 'string' ? value !== '' : isObject(value)), NO_CONNECTION)
    .refine(
      (value) => !isObject(value) || !value.isCluster,
      'Redis Cluster is not supported. Use one server, or Sentinel',
    )
    .refine(
      (value) => !isObject(value) || !('sendCommand' in value) || 'defineCommand' in value,
      NO_CONNECTION,
    )
    .refine(
      (value) => !keyPrefixOf(value),
      'BullMQ cannot work with the keyPrefix of ioredis. Remove it here, and set the option prefix or name to keep apps apart',
    ),
  name: z
    .string()
    .regex(/^[^:]+$/, 'expected a name without ":"')
    .optional(),
  prefix: z.string().min(1).optional(),
  lockDuration: milliseconds.int().optional(),
  stalledInterval: milliseconds.int().optional(),
});
