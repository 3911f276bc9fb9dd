import { outsideCallers } from '../../support/async-context.js';
import type { Log } from '../../support/log.js';
import { Share, SharedLimit } from '../../support/shared-limit.js';
import { MAX_DELAY_MS } from '../../support/waiting.js';

/**
 * The fields of a stored task. `record` is what it was added with. The queue itself sets `deaths`, the number of workers
 * that have died while they had the job, and `ended`, once no worker will get the job again.
 */
export type TaskField = 'record' | 'deaths' | 'ended' | WrittenField;
export type WrittenField = 'notes' | 'outcome' | `answer.${string}`;

export interface NewTask {
  readonly id: string;
  /** The tool's name, for dashboards of the queue. */
  readonly name: string;
  /** Tells callers apart, so that one cannot take all the room. */
  readonly owner: string;
  readonly record: string;
}

/** A task that the queue has handed to a worker. */
export interface Job {
  readonly id: string;
  readonly record: string;
  /** No worker has had it before and it has no outcome, so the worker need not read its fields first. */
  readonly isFresh?: boolean;
  /** A worker that cannot run the job may hand it back, since a deployment may yet bring one that can. */
  readonly mayHandBack: boolean;
}

/** What a worker did with a job. A job that is handed back is queued again, and does not add to `deaths`. */
export type JobEnd = 'done' | 'handed back';

export interface QueueSettings {
  readonly ttlMs: number;
  readonly maxTasks: number;
  readonly maxTaskBytes: number;
  readonly log: Log;
}

/** Keeps tasks and hands them to workers. It holds only sealed text, which it cannot read. */
export interface TaskQueue {
  /** Its tasks outlive this process, and other processes change them. */
  readonly isDurable: boolean;
  open(settings: QueueSettings): void | Promise<void>;
  /** Resolves once the task is stored. Like `read` and `write`, it fails fast, with a `QueueFault`. */
  add(task: NewTask): Promise<void>;
  /** `undefined` if there is no such task. */
  read(id: string, fields: readonly TaskField[]): Promise<(string | undefined)[] | undefined>;
  /** Resolves to whether the value is stored. Only `notes` can be overwritten: other fields keep their first value. */
  write(id: string, field: WrittenField, value: string): Promise<boolean>;
  /** The task's outcome has been fetched, so it is the first to go when room is short. */
  noteFetched?(id: string): void;
  /** Drops a finished task that nobody will ask for again. */
  remove(id: string): void;
  /** Starts to hand out jobs. `run` never rejects. */
  work(concurrency: number, run: (job: Job) => Promise<JobEnd>): void;
  setConcurrency(concurrency: number): void;
  /** Hands out no more jobs. Resolves once those that were handed out have ended. */
  stopWork(): Promise<void>;
  close(): void | Promise<void>;
}

/** Why a queue's method failed. `away` means that it cannot be reached. After `unconfirmed`, the change may have been made. */
export interface QueueFault extends Error {
  readonly fault: 'full' | 'away' | 'unconfirmed';
}

export function queueFault(fault: QueueFault['fault'], cause?: unknown): QueueFault {
  return Object.assign(new Error(`The task queue is ${fault}.`, { cause }), { fault });
}

export function faultOf(error: unknown): QueueFault['fault'] | undefined {
  return (error as Partial<QueueFault> | undefined)?.fault;
}

/** The bytes that each task is charged on top of its fields. They cover a short outcome, so one can always be stored. */
const TASK_BYTES = 2048;
const SHORT_OUTCOME_BYTES = 1024;
/** A task expires by the wall clock, by which a timer may fire a little early. */
const EXPIRY_SLACK_MS = 20;

interface Entry {
  readonly fields: Map<TaskField, string>;
  readonly place: Share;
  readonly memory: Share;
  expiry?: NodeJS.Timeout;
}

/** Keeps tasks in this process, bounded by count, bytes and age. To make room, it evicts only tasks whose outcome was fetched. */
export class MemoryQueue implements TaskQueue {
  readonly isDurable = false;
  private readonly entries = new Map<string, Entry>();
  /** These two hold ids, the oldest first. */
  private readonly waiting = new Set<string>();
  private readonly fetched = new Set<string>();
  private readonly running = new Set<Promise<unknown>>();
  private limits!: { ttlMs: number; places: SharedLimit; bytes: SharedLimit };
  private run?: (job: Job) => Promise<JobEnd>;
  private concurrency = 0;

  open({ ttlMs, maxTasks, maxTaskBytes }: QueueSettings): void {
    this.limits = { ttlMs, places: new SharedLimit(maxTasks), bytes: new SharedLimit(maxTaskBytes) };
  }

  async add({ id, owner, record }: NewTask): Promise<void> {
    const { ttlMs, places, bytes } = this.limits;
    const holder = { holderNames: () => [owner] };
    const [place, memory] = [new Share(places, holder), new Share(bytes, holder)];
    if (!this.makeRoom(place, 1) || !this.makeRoom(memory, TASK_BYTES + record.length)) {
      place.resize(0);
      throw queueFault('full');
    }
    const entry: Entry = { fields: new Map([['record', record]]), place, memory };
    this.entries.set(id, entry);
    this.waiting.add(id);
    this.outsideCallers(() => {
      entry.expiry = setTimeout(
        () => this.expire(id),
        Math.min(ttlMs + EXPIRY_SLACK_MS, MAX_DELAY_MS),
      ).unref();
      this.startJobs();
    });
  }

  async read(id: string, fields: readonly TaskField[]): Promise<(string | undefined)[] | undefined> {
    const entry = this.entries.get(id);
    return entry && fields.map((field) => entry.fields.get(field));
  }

  async write(id: string, field: WrittenField, value: string): Promise<boolean> {
    const entry = this.entries.get(id);
    if (!entry || (field !== 'notes' && entry.fields.has(field))) return false;
    const isCovered = field === 'outcome' && value.length <= SHORT_OUTCOME_BYTES;
    const growth = value.length - (entry.fields.get(field)?.length ?? 0);
    // Take it off the list of fetched tasks first, or making room could evict the task that we are writing.
    const wasFetched = this.fetched.delete(id);
    const hasRoom = isCovered || this.makeRoom(entry.memory, entry.memory.amount + growth);
    if (wasFetched) this.fetched.add(id);
    if (!hasRoom) throw queueFault('full');
    entry.fields.set(field, value);
    if (field === 'outcome') this.waiting.delete(id);
    return true;
  }

  noteFetched(id: string): void {
    if (this.entries.has(id)) this.fetched.add(id);
  }

  remove(id: string): void {
    const entry = this.entries.get(id);
    clearTimeout(entry?.expiry);
    entry?.place.resize(0);
    entry?.memory.resize(0);
    for (const index of [this.entries, this.waiting, this.fetched]) index.delete(id);
  }

  work(concurrency: number, run: (job: Job) => Promise<JobEnd>): void {
    this.run = run;
    this.setConcurrency(concurrency);
  }

  setConcurrency(concurrency: number): void {
    this.concurrency = concurrency;
    this.outsideCallers(() => this.startJobs());
  }

  /** No other process can run the waiting jobs. They all go to the stopping worker, which ends them as not started. */
  async stopWork(): Promise<void> {
    for (const id of this.waiting) this.start(id);
    await Promise.all(this.running);
  }

  close(): void {
    for (const id of this.entries.keys()) this.remove(id);
  }

  /** A job or a timer would otherwise keep the `AsyncLocalStorage` of whichever caller happened to start it. */
  private readonly outsideCallers = outsideCallers((work: () => void) => work());

  private makeRoom(share: Share, amount: number): boolean {
    for (const oldest of this.fetched) {
      if (share.tryResize(amount)) return true;
      this.remove(oldest);
    }
    return share.tryResize(amount);
  }

  /** A job that expires while it waits still goes to the worker, which emits its event. */
  private expire(id: string): void {
    if (this.waiting.has(id)) this.start(id);
    this.remove(id);
  }

  private startJobs(): void {
    for (const id of this.waiting) {
      if (this.running.size >= this.concurrency) return;
      this.start(id);
    }
  }

  private start(id: string): void {
    const { run } = this;
    const record = this.entries.get(id)?.fields.get('record');
    this.waiting.delete(id);
    if (!run || !record) return;
    // Each job starts in a new turn of the event loop, or many quick jobs in a row would block it.
    const job: Promise<unknown> = new Promise(setImmediate)
      .then(() => run({ id, record, mayHandBack: false }))
      .finally(() => {
        this.running.delete(job);
        this.startJobs();
      });
    this.running.add(job);
  }
}
