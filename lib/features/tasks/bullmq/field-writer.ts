import type { Redis } from 'ioredis';

/**
 * Sets a field of each job that exists, and says whether the field then has that value. An outcome also sets BullMQ's
 * `progress`, which a worker gets with the job, and so learns at no cost that one was cancelled while it waited.
 */
const WRITE = `
local stored = {}
for index, key in ipairs(KEYS) do
  local field, value = ARGV[2 * index - 1], ARGV[2 * index]
  local name, old = unpack(redis.call('HMGET', key, 'name', field))
  if name and (not old or field == 'mcp.notes') then
    redis.call('HSET', key, field, value, unpack(field == 'mcp.outcome' and { 'progress', '100' } or {}))
    old = value
  end
  stored[index] = old == value and 1 or 0
end
return stored`;
/** Redis does nothing else while a script runs. */
const MAX_BATCH = 100;

type WithScript = Redis & { writeTaskFields(...args: (string | number)[]): Promise<number[]> };

interface Batch {
  readonly keys: string[];
  readonly args: string[];
  readonly stored: Promise<number[]>;
}

/** Writes tasks' fields. Those that come together, as when a worker's jobs end, share one run of the script. */
export class FieldWriter {
  private batch?: Batch;

  constructor(private readonly client: Redis) {
    client.defineCommand('writeTaskFields', { lua: WRITE });
  }

  /** Resolves to whether the field has the value. */
  async write(key: string, field: string, value: string): Promise<boolean> {
    if (!this.batch || this.batch.keys.length >= MAX_BATCH) this.batch = this.newBatch();
    const { keys, args, stored } = this.batch;
    const index = keys.push(key) - 1;
    args.push(field, value);
    return (await stored)[index] === 1;
  }

  private newBatch(): Batch {
    const [keys, args]: [string[], string[]] = [[], []];
    const stored = new Promise(process.nextTick).then(() => {
      if (this.batch?.keys === keys) this.batch = undefined;
      return (this.client as WithScript).writeTaskFields(keys.length, ...keys, ...args);
    });
    return { keys, args, stored };
  }
}
