import { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import { firstConnection } from '../../../redis/connect.js';
import { outsideCallers } from '../../../support/async-context.js';
import { checkOptions } from '../../../support/check-options.js';
import { withErrorPrefix } from '../../../support/errors.js';
import { parseJson, withoutUndefined } from '../../../support/json.js';

import { LONG_TEXT } from '../../../support/size.js';
import { ignore } from '../../../support/waiting.js';
import {
  type Job,
  type JobEnd,
  type NewTask,
  type QueueSettings,
  SHORT_VALUE,
  type StoredValue,
  type TaskField,
  type TaskQueue,
  type WrittenField,
} from '../task-queue.js';
import { bullMqOptions, type BullMqQueueOptions } from './bullmq.options.js';
import { BullMqWorker } from './bullmq.worker.js';
import { JobTurns } from './job-turns.js';
import { StoreConnection } from './redis-connection.js';
import { RedisRoom } from './redis-room.js';
import { BatchedScript, READ_FIELDS, REMOVE_COMPLETED, WRITE_FIELDS } from './redis-scripts.js';

const DEFAULTS = { name: 'nestjs-mcp-tools', prefix: 'bull', lockDuration: 30_000, stalledInterval: 5000 };
/** The task fields that BullMQ keeps in a job's hash. We add the others to that hash, so they are deleted with the job. */
const BULLMQ_FIELDS: Partial<Record<TaskField, string>> = {
  record: 'data',
  deaths: 'stc',
  ended: 'finishedOn',
};

const SWEEP_EVERY_MS = 5000;
const SWEEP_BATCH = 1000;

interface Opened {
  readonly settings: QueueSettings;
  readonly connection: StoreConnection;
  readonly room: RedisRoom;
  readonly reader: BatchedScript<(string | number)[] | 0>;
  readonly writer: BatchedScript<0 | 1>;
  readonly remover: BatchedScript<0 | 1>;
  readonly turns: JobTurns;
  readonly sweeper: NodeJS.Timeout;
}

/**
 * Keeps tasks in Redis, so that they outlive a process and any replica can run them. It needs `bullmq` and
 * `ioredis`. Arguments, callers, kept headers and results are encrypted with `server.stateSecret`, so Redis
 * sees only the tool's name, and which tasks have the same owner.
 *
 * Faults:
 * - A worker that does not have a job's tool, or cannot read its task, leaves the job to the others for about
 *   five minutes, so that a deployment can finish.
 * - If Redis does not confirm a new task, the caller gets `CONNECTION_LOST` and no id. The job may still run.
 * - If Redis restarts without an append-only file, a task that its snapshot lacks is lost, and a finished job
 *   may show as waiting. So a job from before the restart fails, and says that it may have run, unless it has
 *   `idempotentHint` or a worker is still running it.
 * - To keep the last second's tasks through a power cut, run Redis with `appendfsync always`.
 *
 * Memory, on a Redis with `maxmemory` and `noeviction`:
 * - New tasks may fill three quarters of it, and results nine tenths, so that BullMQ can go on working.
 * - A result that does not fit waits in its worker, and its task stays `working` until it is stored. At a
 *   shutdown it takes whatever room is left.
 * - One value must be under about a third of `maxmemory`. Larger arguments are refused, and a larger result
 *   is `RESULT_TOO_LARGE`.
 *
 * Timing:
 * - Replicas poll Redis for each other's progress, answers and cancellations, so these take up to half a
 *   second.
 * - Callers take turns by BullMQ's priorities. A replica counts a caller's turns by itself for a quarter of a
 *   second at a time, so a burst through several replicas can get a few more turns.
 */
export class BullMqQueue {
  /** Its tasks outlive the process. */
  readonly isDurable = true;
  private readonly options: Required<BullMqQueueOptions>;
  private opened!: Opened;
  private queue?: Queue<string>;
  private worker?: BullMqWorker;
  /** What the keys of this queue start with. */
  private readonly keyPrefix: string;
  private toRemove: string[] = [];

  /** Nothing connects before the app boots. */
  constructor(options: BullMqQueueOptions) {
    withErrorPrefix('BullMqQueue', () => checkOptions(bullMqOptions, options));
    this.options = { ...DEFAULTS, ...withoutUndefined(options) };
    this.keyPrefix = `${this.options.prefix}:${this.options.name}:`;
  }

  /** @internal */
  readonly open = outsideCallers((settings: QueueSettings): Promise<void> => {
    const connection = new StoreConnection(this.options.connection, settings.log);
    const sweeper = setInterval(() => void this.sweep().catch(ignore), SWEEP_EVERY_MS).unref();
    const { client } = connection;
    this.opened = {
      settings,
      connection,
      sweeper,
      room: new RedisRoom({
        ...settings,
        connection,
        keyPrefix: this.keyPrefix,
        removeJob: (id) => this.removeJob(id),
      }),
      reader: new BatchedScript(client, 'readTaskFields', READ_FIELDS),
      writer: new BatchedScript(client, 'writeTaskFields', WRITE_FIELDS),
      remover: new BatchedScript(client, 'removeCompletedTasks', REMOVE_COMPLETED),
      turns: new JobTurns(connection, this.keyPrefix, settings.maxTasks),
    };
    return firstConnection(connection.client);
  });

  /** @internal */
  async storeRun(): Promise<string | undefined> {
    return (await this.opened.connection.run())?.id;
  }

  /** @internal */
  add({ id, name, owner, record }: NewTask): Promise<void> {
    const { room, turns } = this.opened;
    return room.use('task', owner, record.length + SHORT_VALUE, async () => {
      const priority = await turns.take(owner);
      await this.send((queue) => queue.add(name, record, { jobId: id, priority }), true);
    });
  }

  /** @internal */
  async read(id: string, fields: readonly TaskField[]): Promise<StoredValue[] | undefined> {
    const values = await this.send(() =>
      this.opened.reader.run(this.keyPrefix + id, fields.map(nameOf).join(' ')),
    );
    if (!values) return undefined;
    return values.map((value, index) =>
      typeof value === 'string' ? textOf(fields[index], value) : value || undefined,
    );
  }

  /** @internal */
  unfinished(): Promise<string[]> {
    return this.send((queue) => queue.getRanges(['waiting', 'prioritized', 'delayed', 'active'], 0, -1));
  }

  /** @internal */
  async readWhole(id: string, field: TaskField): Promise<string | undefined> {
    const value = await this.send((_queue, client) => client.hget(this.keyPrefix + id, nameOf(field)));
    return value ? textOf(field, value) : undefined;
  }

  /** @internal */
  write(id: string, field: WrittenField, value: string, owner?: string): Promise<boolean> {
    const { room, writer } = this.opened;
    const run = value.length > LONG_TEXT ? 'runAlone' : 'run';
    const write = async (): Promise<boolean> =>
      (await this.send(() => writer[run](this.keyPrefix + id, nameOf(field), value), true)) === 1;
    return owner === undefined ? write() : room.use('result', owner, value.length, write);
  }

  /** @internal */
  noteFetched(id: string, owner: string): void {
    this.opened.room.noteFetched(id, owner).catch(ignore);
  }

  /** @internal */
  remove(id: string): void {
    // It is removed by the next sweep, since its worker may hold its lock for a moment more.
    this.toRemove.push(id);
  }

  /** @internal */
  work(concurrency: number, run: (job: Job) => Promise<JobEnd>): void {
    this.worker = new BullMqWorker(this.options, concurrency, run, this.opened.settings.log);
  }

  /** @internal */
  readonly setConcurrency = outsideCallers((concurrency: number): void =>
    this.worker?.setConcurrency(concurrency),
  );

  /** @internal */
  async stopWork(): Promise<void> {
    await this.worker?.stop();
  }

  /** @internal */
  async close(): Promise<void> {
    const opened = this.opened as Opened | undefined;
    if (!opened) return;
    clearInterval(opened.sweeper);
    await this.worker?.close();
    await this.queue?.close();
    opened.connection.close();
  }

  private send<Value>(
    commands: (queue: Queue<string>, client: Redis) => Promise<Value>,
    isWrite?: boolean,
  ): Promise<Value> {
    const { connection } = this.opened;
    const { client } = connection;
    return connection.send(() => commands((this.queue ??= this.newQueue(client)), client), isWrite);
  }

  /** A BullMQ `Queue` whose first command fails stays broken. So make it only while Redis is up, and replace it if it fails. */
  private newQueue(client: Redis): Queue<string> {
    const { name, prefix } = this.options;
    const quiet = { skipVersionCheck: true, skipWaitingForReady: true, skipMetasUpdate: true };
    const queue = new Queue<string>(name, { ...quiet, prefix, connection: client as never });
    queue.on('error', ignore);
    queue.waitUntilReady().catch(() => {
      this.queue = undefined;
      queue.close().catch(ignore);
    });
    return queue;
  }

  /** Resolves to false for a job that a worker still holds. */
  private removeJob(id: string): Promise<boolean> {
    return this.send(
      async (queue) =>
        ((await this.opened.remover.run(this.keyPrefix, id)) || (await queue.remove(id))) === 1,
    );
  }

  /** Removes old jobs. BullMQ's `removeOnComplete` acts only when another job ends, and would leave the last ones for ever. */
  private async sweep(): Promise<void> {
    const { ttlMs } = this.opened.settings;
    while (this.toRemove.length > 0)
      await Promise.all(this.toRemove.splice(0, SWEEP_BATCH).map((id) => this.removeJob(id)));
    for (const state of ['completed', 'failed'] as const) {
      const clean = (queue: Queue<string>): Promise<string[]> => queue.clean(ttlMs, SWEEP_BATCH, state);
      while ((await this.send(clean)).length === SWEEP_BATCH);
    }
    await this.opened.room.sweep();
  }
}

function nameOf(field: TaskField): string {
  return BULLMQ_FIELDS[field] ?? `mcp.${field}`;
}

/** BullMQ stores a job's data as JSON. */
function textOf(field: TaskField | undefined, stored: string): string {
  return field === 'record' ? String(parseJson(stored)) : stored;
}

// Not an `implements`, which would put the interface into the public types.
BullMqQueue satisfies new (options: BullMqQueueOptions) => TaskQueue;
