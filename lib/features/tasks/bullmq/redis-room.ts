import type { Redis } from 'ioredis';
import type { Log } from '../../../support/log.js';
import { hasFairRoom } from '../../../support/shared-limit.js';
import { LONG_TEXT } from '../../../support/size.js';
import { ignore } from '../../../support/waiting.js';
import { queueFault, SHORT_VALUE } from '../task-queue.js';
import { infoOf, type StoreConnection } from './redis-connection.js';

/** How much of `maxmemory` may be in use after a write. New tasks leave room for results, and those for BullMQ's own work. */
const BUDGETS = { task: 0.75, result: 0.9 };
/** Redis holds a value twice while it takes it in. */
const COPIES = 2;
const MEASURE_EVERY_MS = 250;
const WARN_EVERY_MS = 60_000;
const EVICTED_AT_ONCE = 10;

/** Lists a job as fetched and, the first time, takes its bytes off its owner's count. */
const NOTE_FETCHED = `
if redis.call('ZADD', KEYS[1], 'NX', ARGV[2], ARGV[1]) == 0 then return end
local bytes = redis.call('HSTRLEN', KEYS[2], 'data') + redis.call('HSTRLEN', KEYS[2], 'mcp.outcome') + ${SHORT_VALUE}
if redis.call('DECRBY', KEYS[3], bytes) <= 0 then redis.call('DEL', KEYS[3]) end`;

interface Memory {
  used: number;
  /** 0 if Redis has no limit, or makes room by itself. */
  readonly max: number;
}

/** What a `RedisRoom` needs of its queue. */
interface RoomHost {
  readonly connection: StoreConnection;
  readonly keyPrefix: string;
  readonly ttlMs: number;
  readonly log: Log;
  /** Resolves to false for a job that a worker still holds. */
  removeJob(id: string): Promise<boolean>;
}

/**
 * Shares out the memory of a Redis that has `maxmemory` and `noeviction`. Once that is full, BullMQ can neither start nor
 * end a job, so writes are refused before. To make room, it evicts only tasks whose outcome was fetched.
 */
export class RedisRoom {
  private readonly fetchedKey: string;
  private measured?: { memory: Promise<Memory>; at: number };
  private lastLongWrite: Promise<unknown> = Promise.resolve();
  private warnedAt = -Infinity;

  constructor(private readonly host: RoomHost) {
    this.fetchedKey = `${host.keyPrefix}mcp-fetched`;
  }

  /** Runs `write` if its bytes fit into the owner's share, and otherwise rejects with a `QueueFault`. */
  async use<Value>(
    kind: keyof typeof BUDGETS,
    owner: string,
    bytes: number,
    write: () => Promise<Value>,
  ): Promise<Value> {
    const { max } = await this.memory();
    if (max === 0) return write();
    const budget = max * BUDGETS[kind];
    const takeAndWrite = (): Promise<Value> => this.take(budget, owner, bytes).then(write);
    if (bytes <= LONG_TEXT) return takeAndWrite();
    if (COPIES * bytes > budget) throw queueFault('too small');
    // One after another, each with a new measurement, or together they could pass the limit.
    const written = this.lastLongWrite.then(() => ((this.measured = undefined), takeAndWrite()));
    this.lastLongWrite = written.catch(ignore);
    return written;
  }

  async noteFetched(id: string, owner: string): Promise<void> {
    if ((await this.memory()).max === 0) return;
    const keys = [this.fetchedKey, this.host.keyPrefix + id, this.bytesKey(owner)];
    await this.send((client) => client.eval(NOTE_FETCHED, keys.length, ...keys, id, Date.now()));
  }

  /** Forgets the tasks that have expired, and makes room if something else has filled Redis. */
  async sweep(): Promise<void> {
    await this.send((client) => client.zremrangebyscore(this.fetchedKey, 0, Date.now() - this.host.ttlMs));
    const isFull = ({ used, max }: Memory): boolean => max > 0 && used > max * BUDGETS.result;
    while (isFull(await this.memory()) && (await this.evict()));
  }

  private bytesKey(owner: string): string {
    return `${this.host.keyPrefix}mcp-bytes:${owner}`;
  }

  /** An owner's bytes are counted while Redis is more than half full, until their task is fetched or `ttlMs` has passed. */
  private async take(budget: number, owner: string, bytes: number): Promise<void> {
    const key = this.bytesKey(owner);
    let memory = await this.memory();
    if (memory.used + COPIES * bytes > budget / 2) {
      const held = Number(await this.send((client) => client.get(key)));
      const fits = ({ used, max }: Memory): boolean =>
        hasFairRoom(budget, used, held, bytes) && used + COPIES * bytes <= max;
      while (!fits((memory = await this.memory()))) if (!(await this.evict())) throw this.full();
      const count = (client: Redis): Promise<unknown> =>
        Promise.all([client.set(key, 0, 'PX', this.host.ttlMs, 'NX'), client.incrby(key, bytes)]);
      this.send(count).catch(ignore);
    }
    memory.used += bytes;
  }

  /** Resolves to whether any task was removed. */
  private async evict(): Promise<boolean> {
    const ids = await this.send((client) =>
      client.zrangebyscore(this.fetchedKey, 0, '+inf', 'LIMIT', 0, EVICTED_AT_ONCE),
    );
    const isGone = await Promise.all(ids.map((id) => this.host.removeJob(id)));
    const gone = ids.filter((_id, index) => isGone[index]);
    if (gone.length === 0) return false;
    await this.send((client) => client.zrem(this.fetchedKey, ...gone));
    this.measured = undefined;
    return true;
  }

  private full(): Error {
    if (performance.now() - this.warnedAt > WARN_EVERY_MS) {
      this.warnedAt = performance.now();
      this.host.log.warn(
        "The task queue's Redis is short of memory, so new tasks are refused and results wait. Raise its maxmemory, or lower tasks.ttlMs.",
      );
    }
    return queueFault('full');
  }

  private memory(): Promise<Memory> {
    if (this.measured && performance.now() - this.measured.at < MEASURE_EVERY_MS) return this.measured.memory;
    const memory = this.send((client) => infoOf(client, 'memory')).then((info) => ({
      used: Number(info.used_memory) - Number(info.mem_not_counted_for_evict ?? 0),
      max: info.maxmemory_policy === 'noeviction' ? Number(info.maxmemory) : 0,
    }));
    this.measured = { memory, at: performance.now() };
    memory.catch(() => (this.measured = undefined));
    return memory;
  }

  private send<Value>(command: (client: Redis) => Promise<Value>): Promise<Value> {
    const { connection } = this.host;
    return connection.send(() => command(connection.client));
  }
}
