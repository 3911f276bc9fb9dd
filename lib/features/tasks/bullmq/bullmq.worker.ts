import { DelayedError, type Job as BullJob, Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import { connect } from '../../../redis/connect.js';
import type { Log } from '../../../support/log.js';
import { quote } from '../../../support/text.js';
import { ignore, settlesWithin } from '../../../support/waiting.js';
import type { Job, JobEnd } from '../task-queue.js';
import type { BullMqQueueOptions } from './bullmq.options.js';
import { followRuns, type RedisRun } from './redis-connection.js';
import { RollCall } from './roll-call.js';

const DELAYS_MS = { 'handed back': 1000, postponed: 5000 };
/** About five minutes, for a deployment to bring a worker that can run a job. */
const MAX_HAND_BACKS = 300;
const CLOSE_MS = 500;

/** Runs BullMQ's `Worker`, on a connection of its own whose commands wait while Redis is down. */
export class BullMqWorker {
  private readonly client: Redis;
  private worker?: Worker<string>;
  /** Each job in progress, with its id. */
  private readonly running = new Map<Promise<unknown>, string | undefined>();
  private readonly redisRun: () => Promise<RedisRun | undefined>;
  private readonly rollCall: RollCall;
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
    this.redisRun = followRuns(this.client);
    this.rollCall = new RollCall(options, this.client, (id) => [...this.running.values()].includes(id));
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
    while (this.running.size > 0) await Promise.allSettled(this.running.keys());
  }

  async close(): Promise<void> {
    // Lets BullMQ note the last jobs as finished. If it cannot, another worker finds their outcomes and does so.
    await new Promise(setImmediate);
    if (this.client.status === 'ready') await settlesWithin(CLOSE_MS, this.client.ping().catch(ignore));
    if (this.worker) await settlesWithin(CLOSE_MS, this.worker.close(true));
    this.rollCall.close();
    this.client.disconnect();
  }

  private start(): void {
    if (this.isStopped) return;
    const { name, ...options } = this.options;
    this.worker = new Worker<string>(name, (job, token) => this.track(this.process(job, token), job.id), {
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
      // A job whose lock has lapsed goes on, and is ended when the queue hands it out again.
      if (isOutage || /\block\b/i.test(message) || this.isStopped || message === this.lastWarning) return;
      this.log.warn(`BullMQ's worker reports: ${quote((this.lastWarning = message))}`);
    });
  }

  private async process(job: BullJob<string>, token?: string): Promise<void> {
    const end = await this.run({
      id: job.id as string,
      record: String(job.data),
      isFresh: job.attemptsStarted === 1 && !job.progress,
      mayHandBack: job.attemptsStarted < MAX_HAND_BACKS,
      mayBeReplay: (storeRun) => this.mayBeReplay(job, storeRun),
      isHeldElsewhere: () => this.rollCall.isHeld(job.id as string),
    });
    if (end === 'done') return;
    // If this fails, the job's lock lapses, and it comes back as one whose worker has died.
    await job.moveToDelayed(Date.now() + DELAYS_MS[end], token).catch(ignore);
    throw new DelayedError();
  }

  /** A Redis without an append-only file restarts from its last snapshot, in which a finished job may still be waiting. */
  private async mayBeReplay({ timestamp }: BullJob<string>, storeRun: string | undefined): Promise<boolean> {
    const run = await this.redisRun();
    if (!run || run.hasAppendOnlyFile) return false;
    return storeRun ? storeRun !== run.id : timestamp < run.startedAt;
  }

  private track(work: Promise<void>, id: string | undefined): Promise<void> {
    this.running.set(work, id);
    return work.finally(() => this.running.delete(work));
  }
}
