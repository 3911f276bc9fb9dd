import type { Redis } from 'ioredis';
import { nextTurn } from '../../../support/event-loop.js';
import { LONG_TEXT } from '../../../support/size.js';

/** Each item is a job's key and the names of fields. It gives their texts, only the lengths of long ones, or 0 for no job. */
export const READ_FIELDS = `
local jobs = {}
for index, key in ipairs(KEYS) do
  local values, isThere = {}, false
  for field in string.gmatch(ARGV[index], '%S+') do
    local length = redis.call('HSTRLEN', key, field)
    isThere = isThere or length > 0
    table.insert(values, (length == 0 or length > ${LONG_TEXT}) and length or redis.call('HGET', key, field))
  end
  jobs[index] = (isThere or redis.call('EXISTS', key) == 1) and values or 0
end
return jobs`;

/**
 * Each item is a job's key, a field and a value. It sets the field if the job exists, and says whether the field then has
 * that value. An outcome also sets BullMQ's `progress`. A worker gets that with the job, and so needs no extra read to
 * see that it was cancelled. A full Redis lets a script go on once it has run a write that takes no room, so the `HDEL`
 * makes sure that a short outcome, such as a cancellation, can always be stored.
 */
export const WRITE_FIELDS = `
local stored = {}
for index, key in ipairs(KEYS) do
  local field, value = ARGV[2 * index - 1], ARGV[2 * index]
  local name, old = unpack(redis.call('HMGET', key, 'name', field))
  if name and (not old or field == 'mcp.notes') then
    if index == 1 and #value <= ${LONG_TEXT} then redis.call('HDEL', key, 'mcp.none') end
    redis.call('HSET', key, field, value, unpack(field == 'mcp.outcome' and { 'progress', '100' } or {}))
    old = value
  end
  stored[index] = old == value and 1 or 0
end
return stored`;

/**
 * Each item is a queue's prefix for keys and a job's id. It removes the job if it has completed, at a fraction of the
 * cost of BullMQ's own `remove`, and says whether it was.
 */
export const REMOVE_COMPLETED = `
local removed = {}
for index, queue in ipairs(KEYS) do
  removed[index] = redis.call('ZREM', queue .. 'completed', ARGV[index])
  if removed[index] == 1 then redis.call('DEL', queue .. ARGV[index]) end
end
return removed`;

/** Redis does nothing else while a script runs. */
const MAX_BATCH = 100;

interface Item<Reply> {
  readonly key: string;
  readonly args: string[];
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/** Runs a script for many items at once, which costs far less than a command for each. One run follows another. */
export class BatchedScript<Reply> {
  private readonly items: Item<Reply>[] = [];
  private readonly command: (...args: (string | number)[]) => Promise<Reply[]>;
  private isRunning = false;

  constructor(client: Redis, name: string, lua: string) {
    client.defineCommand(name, { lua });
    this.command = (client[name as never] as BatchedScript<Reply>['command']).bind(client);
  }

  run(key: string, ...args: string[]): Promise<Reply> {
    const reply = new Promise<Reply>((resolve, reject) => this.items.push({ key, args, resolve, reject }));
    if (!this.isRunning) void this.runAll();
    return reply;
  }

  /** For an item that is too large to be sent with others. */
  async runAlone(key: string, ...args: string[]): Promise<Reply> {
    return (await this.command(1, key, ...args))[0] as Reply;
  }

  private async runAll(): Promise<void> {
    this.isRunning = true;
    // Each run waits for a turn of the event loop. In it, items gather, and what the last replies led to is sent.
    for (await nextTurn(); this.items.length > 0; await nextTurn()) {
      const batch = this.items.splice(0, MAX_BATCH);
      try {
        const replies = await this.command(
          batch.length,
          ...batch.map(({ key }) => key),
          ...batch.flatMap(({ args }) => args),
        );
        batch.forEach(({ resolve }, index) => resolve(replies[index] as Reply));
      } catch (error) {
        // The others would each wait for a timeout of their own.
        for (const { reject } of [...batch, ...this.items.splice(0)]) reject(error);
      }
    }
    this.isRunning = false;
  }
}
