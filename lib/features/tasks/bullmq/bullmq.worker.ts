import { DelayedError, type Job as BullJob, Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import type { Log } from '../../../support/log.js';
import { quote } from '../../../support/text.js';
import { ignore, settlesWithin } from '../../../support/waiting.js';
import type { Job, JobEnd } from '../task-queue.js';
import type { BullMqQueueOptions } from './bullmq.options.js';
import { connect } from './connect.js';

const HAND_BACK_MS = 1000;
/** About five minutes, for a deployment to bring a worker that can run a job. */
const MAX_HAND_BACKS = 300;
const CLOSE_MS = 500;

/** BullMQ's worker, on connections that wait out an outage. */
export class BullMqWorker {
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
    // No sooner, since a worker of BullMQ 5 that is closed before it has connected ends the process.
    this.client.once('ready', () => this.start());
  }

  setConcurrency(concurrency: number): void {
    const { worker } = this;
    this.concurrency = concurrency;
    if (!worker) return;
    const grows = concurrency > worker.concurrency;
    worker.concurrency = concurrency;
    // A worker whose places are all taken looks at its concurrency only when a job ends, or when it is resumed.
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
      // What a death means for a job is decided by whoever runs it next.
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
      mayWait: job.attemptsStarted < MAX_HAND_BACKS,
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
