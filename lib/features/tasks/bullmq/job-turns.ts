import { RecentMap } from '../../../support/collections.js';
import { hasFairRoom } from '../../../support/shared-limit.js';
import { queueFault } from '../task-queue.js';
import type { StoreConnection } from './redis-connection.js';
import { BatchedScript } from './redis-scripts.js';

/**
 * Each item is a queue's prefix for keys, an owner, how many turns that owner has taken here since the last run, and the
 * last of them. It gives the owner's last turn on any replica, the turn that is being served, and how many jobs wait.
 * Turns start again at 1 when the queue is empty.
 */
const SYNC_TURNS = `
local queue = KEYS[1]
local turns = queue .. 'mcp-turns'
local waiting = redis.call('LLEN', queue .. 'wait') + redis.call('ZCARD', queue .. 'prioritized') + redis.call('ZCARD', queue .. 'delayed')
local first = redis.call('ZRANGE', queue .. 'prioritized', 0, 0, 'WITHSCORES')[2]
local served = first and math.floor(first / 0x100000000) or 1
redis.call('ZREMRANGEBYSCORE', turns, 0, waiting == 0 and '+inf' or served - 1)
local replies = {}
for index = 1, #KEYS do
  local owner, taken, last = unpack(ARGV, 3 * index - 2, 3 * index)
  local stored = redis.call('ZSCORE', turns, owner)
  last = waiting == 0 and 0 or math.max(stored and stored + taken or 0, last, served - 1)
  redis.call('ZADD', turns, last + 1, owner)
  replies[index] = { last, served, waiting }
end
return replies`;

/** BullMQ's lowest priority. A queue that has not been empty for this many turns serves the later jobs as they come. */
const LAST_TURN = 2 ** 21 - 1;
/** How long an owner's further jobs take their turns here, since asking Redis for each would make it a third more costly. */
const SYNC_EVERY_MS = 250;
const MAX_OWNERS = 10_000;

interface OwnerTurns {
  last: number;
  served: number;
  /** The turns that Redis has not heard of. It counts one for the job that asks it. */
  unreported: number;
  syncedAt: number;
  syncing?: Promise<void>;
}

/**
 * Gives each new job a turn, which is its priority in BullMQ. An owner's next turn comes after their last one, or else is
 * the one that is being served. So each owner with waiting jobs has one in every turn.
 */
export class JobTurns {
  private readonly script: BatchedScript<[last: number, served: number, waiting: number]>;
  private readonly owners = new RecentMap<string, OwnerTurns>(MAX_OWNERS);
  private waiting = 0;

  constructor(
    private readonly connection: StoreConnection,
    private readonly keyPrefix: string,
    private readonly maxTasks: number,
  ) {
    this.script = new BatchedScript(connection.client, 'syncTaskTurns', SYNC_TURNS);
  }

  /** Rejects with a `QueueFault` if the owner has their share of `limits.maxTasks` waiting. */
  async take(owner: string): Promise<number> {
    const turns = this.owners.get(owner) ?? { last: 0, served: 1, unreported: 0, syncedAt: -Infinity };
    const hasRoom = (): boolean => hasFairRoom(this.maxTasks, this.waiting, turns.last + 1 - turns.served, 1);
    // The counts only rise between two syncs, so they must be new before a job is refused by them.
    if (turns.syncing || performance.now() - turns.syncedAt > SYNC_EVERY_MS || !hasRoom())
      await (turns.syncing ??= this.sync(owner, turns).finally(() => (turns.syncing = undefined)));
    if (!hasRoom()) throw queueFault('full');
    this.waiting++;
    turns.unreported++;
    return Math.min(++turns.last, LAST_TURN);
  }

  private async sync(owner: string, turns: OwnerTurns): Promise<void> {
    this.owners.set(owner, turns);
    const args = [owner, turns.unreported, turns.last].map(String);
    [turns.last, turns.served, this.waiting] = await this.connection.send(() =>
      this.script.run(this.keyPrefix, ...args),
    );
    turns.unreported = -1;
    turns.syncedAt = performance.now();
  }
}
