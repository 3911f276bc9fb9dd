import { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import { outsideCallers } from '../../../support/async-context.js';
import { checkOptions } from '../../../support/check-options.js';
import { withErrorPrefix } from '../../../support/errors.js';
import { parseJson, withoutUndefined } from '../../../support/json.js';
import { ignore } from '../../../support/waiting.js';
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
import { BullMqWorker } from './bullmq.worker.js';
import { FieldWriter } from './field-writer.js';
import { StoreConnection } from './store-connection.js';

const DEFAULTS = { name: 'nestjs-mcp-tools', prefix: 'bull', lockDuration: 30_000, stalledInterval: 5000 };
/** BullMQ's own fields of a job's hash. The task's others are put beside them, and so go when the job goes. */
const OF_BULLMQ: Partial<Record<TaskField, string>> = { record: 'data', deaths: 'stc', ended: 'finishedOn' };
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
  private unwanted: string[] = [];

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
    const names = fields.map((field) => OF_BULLMQ[field] ?? `mcp.${field}`);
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
    // With the next sweep, since its worker may hold its lock for a moment more.
    this.unwanted.push(id);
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
    changes?: boolean,
  ): Promise<Value> {
    const { connection } = this.opened;
    const { client } = connection;
    return connection.send(() => commands((this.queue ??= this.newQueue(client)), client), changes);
  }

  /** A queue whose first command fails stays broken. So one is made only while Redis is there, and again if need be. */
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

  /** Counted now and then, since a count for each task would add a third to its cost. */
  private async countWaiting(): Promise<void> {
    try {
      this.waiting = { count: await this.send((queue) => queue.getWaitingCount()), at: performance.now() };
    } finally {
      this.counting = undefined;
    }
  }

  /** BullMQ's `removeOnComplete` acts only when another job ends, and would leave the last ones for ever. */
  private async sweep(): Promise<void> {
    const { ttlMs } = this.opened.settings;
    for (const id of this.unwanted.splice(0)) await this.send((queue) => queue.remove(id));
    for (const state of ['completed', 'failed'] as const) {
      const clean = (queue: Queue<string>): Promise<string[]> => queue.clean(ttlMs, SWEEP_BATCH, state);
      while ((await this.send(clean)).length === SWEEP_BATCH);
    }
  }
}

// Not an `implements`, which would put the interface into the public types.
BullMqQueue satisfies new (options: BullMqQueueOptions) => TaskQueue;
