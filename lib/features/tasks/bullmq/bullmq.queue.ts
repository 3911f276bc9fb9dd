import { DelayedError, type Job as BullJob, Queue, Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import { outsideCallers } from '../../../support/async-context.js';
import { checkOptions } from '../../../support/check-options.js';
import { withErrorPrefix } from '../../../support/errors.js';
import { parseJson, withoutUndefined } from '../../../support/json.js';
import type { Log } from '../../../support/log.js';
import { quote } from '../../../support/text.js';
import { ignore, settlesWithin } from '../../../support/waiting.js';
import {
  type Job,
  type JobEnd,
  type NewTask,
  queueFault,
  type QueueSettings,
  type TaskField,
  type TaskQueue,
  type WrittenField,
} from '../task-queue.js';
import { bullMqOptions, type BullMqQueueOptions } from './bullmq.options.js';
import { connect, StoreConnection } from './redis-connection.js';

const DEFAULTS = { name: 'nestjs-mcp-tools', prefix: 'bull', lockDuration: 30_000, stalledInterval: 5000 };
/** The task fields that BullMQ keeps in a job's hash. We add the others to that hash, so they are deleted with the job. */
const BULLMQ_FIELDS: Partial<Record<TaskField, string>> = {
  record: 'data',
  deaths: 'stc',
  ended: 'finishedOn',
};
const COUNT_EVERY_MS = 250;
const SWEEP_EVERY_MS = 5000;
const SWEEP_BATCH = 1000;

interface Opened {
  readonly settings: QueueSettings;
  readonly connection: StoreConnection;
  readonly writer: FieldWriter;
  readonly sweeper: NodeJS.Timeout;
}

/** Keeps tasks in Redis, so that they outlive a process and any replica can run them. It needs `bullmq` and `ioredis`. */
export class BullMqQueue {
  /** Its tasks outlive the process. */
  readonly isDurable = true;
  private readonly options: Required<BullMqQueueOptions>;
  private opened!: Opened;
  private queue?: Queue<string>;
  private worker?: BullMqWorker;
  private waiting = { count: 0, at: -Infinity };
  private counting?: Promise<void>;
  private toRemove: string[] = [];

  /** Nothing connects before the app boots. */
  constructor(options: BullMqQueueOptions) {
    withErrorPrefix('BullMqQueue', () => checkOptions(bullMqOptions, options));
    this.options = { ...DEFAULTS, ...withoutUndefined(options) };
  }

  /** @internal */
  readonly open = outsideCallers((settings: QueueSettings): Promise<void> => {
    const connection = new StoreConnection(this.options.connection, settings.log);
    const sweeper = setInterval(() => void this.sweep().catch(ignore), SWEEP_EVERY_MS).unref();
    this.opened = { settings, connection, writer: new FieldWriter(connection.client), sweeper };
    return connection.settled();
  });

  /** @internal */
  async add({ id, name, record }: NewTask): Promise<void> {
    if (performance.now() - this.waiting.at > COUNT_EVERY_MS) await (this.counting ??= this.countWaiting());
    if (this.waiting.count >= this.opened.settings.maxTasks) throw queueFault('full');
    this.waiting.count++;
    await this.send((queue) => queue.add(name, record, { jobId: id }), true);
  }

  /** @internal */
  async read(id: string, fields: readonly TaskField[]): Promise<(string | undefined)[] | undefined> {
    const names = fields.map((field) => BULLMQ_FIELDS[field] ?? `mcp.${field}`);
    const [name, ...values] = await this.send((queue, client) =>
      client.hmget(queue.toKey(id), 'name', ...names),
    );
    if (!name) return undefined;
    return values.map((value, index) =>
      value && fields[index] === 'record' ? String(parseJson(value)) : (value ?? undefined),
    );
  }

  /** @internal */
  write(id: string, field: WrittenField, value: string): Promise<boolean> {
    return this.send((queue) => this.opened.writer.write(queue.toKey(id), `mcp.${field}`, value), true);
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

  /** The count is cached for a moment, since counting for each task would make adding it a third more costly. */
  private async countWaiting(): Promise<void> {
    try {
      this.waiting = { count: await this.send((queue) => queue.getWaitingCount()), at: performance.now() };
    } finally {
      this.counting = undefined;
    }
  }

  /** Removes old jobs. BullMQ's `removeOnComplete` acts only when another job ends, and would leave the last ones for ever. */
  private async sweep(): Promise<void> {
    const { ttlMs } = this.opened.settings;
    for (const id of this.toRemove.splice(0)) await this.send((queue) => queue.remove(id));
    for (const state of ['completed', 'failed'] as const) {
      const clean = (queue: Queue<string>): Promise<string[]> => queue.clean(ttlMs, SWEEP_BATCH, state);
      while ((await this.send(clean)).length === SWEEP_BATCH);
    }
  }
}

// Not an `implements`, which would put the interface into the public types.
BullMqQueue satisfies new (options: BullMqQueueOptions) => TaskQueue;

const HAND_BACK_MS = 1000;
/** About five minutes, for a deployment to bring a worker that can run a job. */
const MAX_HAND_BACKS = 300;
const CLOSE_MS = 500;

/** Runs BullMQ's `Worker`, on a connection of its own whose commands wait while Redis is down. */
class BullMqWorker {
  private readonly client: Redis;
  private worker?: Worker<string>;
  private readonly running = new Set<Promise<unknown>>();
  private isStopped = false;
  private lastWarning?: string;

  constructor(
    private readonly options: Required<BullMqQueueOptions>,
    private concurrency: number,
    private readonly run: (job: Job) => Promise<JobEnd>,
    private readonly log: Log,
  ) {
    this.client = connect(options.connection, {
      maxRetriesPerRequest: null,
      enableOfflineQueue: true,
      commandTimeout: undefined,
    }).on('error', ignore);
    // Start only once connected: in BullMQ 5, closing a worker that has not connected yet crashes the process.
    this.client.once('ready', () => this.start());
  }

  setConcurrency(concurrency: number): void {
    const { worker } = this;
    this.concurrency = concurrency;
    if (!worker) return;
    const grows = concurrency > worker.concurrency;
    worker.concurrency = concurrency;
    // A worker whose slots are all taken looks at its concurrency only when a job ends, or when it is resumed.
    // Versions without `mainLoopQueue` do not wake on that, and some would stay paused.
    if (!grows || this.isStopped || !('mainLoopQueue' in (worker as object))) return;
    void worker.pause(true);
    void worker.resume();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.worker?.pause(true);
    while (this.running.size > 0) await Promise.allSettled(this.running);
  }

  async close(): Promise<void> {
    // Lets BullMQ note the last jobs as finished. If it cannot, another worker finds their outcomes and does so.
    await new Promise(setImmediate);
    if (this.client.status === 'ready') await settlesWithin(CLOSE_MS, this.client.ping().catch(ignore));
    if (this.worker) await settlesWithin(CLOSE_MS, this.worker.close(true));
    this.client.disconnect();
  }

  private start(): void {
    if (this.isStopped) return;
    const { name, ...options } = this.options;
    this.worker = new Worker<string>(name, (job, token) => this.track(this.process(job, token)), {
      ...options,
      connection: this.client as never,
      concurrency: this.concurrency,
      runRetryDelay: 1000,
      // `TaskWorker` decides whether a stalled job runs again, so BullMQ must not fail it first.
      maxStalledCount: 1000,
    });
    this.worker.on('error', ({ message }) => {
      // An outage is logged once, by the store's connection.
      const isOutage = this.client.status !== 'ready' || /ECONN|EPIPE/.test(message);
      if (isOutage || this.isStopped || message === this.lastWarning) return;
      this.log.warn(`BullMQ's worker reports: ${quote((this.lastWarning = message))}`);
    });
  }

  private async process(job: BullJob<string>, token?: string): Promise<void> {
    const end = await this.run({
      id: job.id as string,
      record: String(job.data),
      isFresh: job.attemptsStarted === 1 && !job.progress,
      mayHandBack: job.attemptsStarted < MAX_HAND_BACKS,
    });
    if (end === 'done') return;
    // If this fails, the job's lock lapses, and it comes back as one whose worker has died.
    await job.moveToDelayed(Date.now() + HAND_BACK_MS, token).catch(ignore);
    throw new DelayedError();
  }

  private track(work: Promise<void>): Promise<void> {
    this.running.add(work);
    return work.finally(() => this.running.delete(work));
  }
}

/**
 * Sets one field of each job, if the job exists, and says whether the field then has that value. An outcome also sets
 * BullMQ's `progress`. A worker gets that with the job, and so needs no extra read to see that it was cancelled.
 */
const WRITE_SCRIPT = `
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

/** Writes tasks' fields. The writes of one tick, as when several jobs end together, share one run of the script. */
class FieldWriter {
  private batch?: Batch;

  constructor(private readonly client: Redis) {
    client.defineCommand('writeTaskFields', { lua: WRITE_SCRIPT });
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
