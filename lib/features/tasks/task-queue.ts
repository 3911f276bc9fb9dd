import type { Log } from '../../support/log.js';

/**
 * The parts of a stored task. `record` is what it was added with. The queue itself sets `deaths`, the number of workers
 * that have died with the job, and `ended`, once no worker will get the job again.
 */
export type TaskField = 'record' | 'deaths' | 'ended' | WrittenField;
export type WrittenField = 'notes' | 'outcome' | `answer.${string}`;

export interface NewTask {
  readonly id: string;
  /** The tool's, for whoever looks at the queue. */
  readonly name: string;
  /** Tells callers apart, so that one cannot take all the room. */
  readonly owner: string;
  readonly record: string;
}

/** A task in the hands of a worker. */
export interface Job {
  readonly id: string;
  readonly record: string;
  /** The queue knows that no worker has had it and that it has no outcome, so there is nothing to read first. */
  readonly isFresh?: boolean;
  /** Another worker may yet come, so one that cannot run the job may hand it back. */
  readonly mayWait: boolean;
}

/** What a worker did with a job. A job that is handed back goes to a worker again, and counts as no death. */
export type JobEnd = 'done' | 'handed back';

export interface QueueSettings {
  readonly ttlMs: number;
  readonly maxTasks: number;
  readonly maxTaskBytes: number;
  readonly log: Log;
}

/** Keeps tasks and hands them to workers. All that it holds is sealed text, of whose meaning it knows nothing. */
export interface TaskQueue {
  /** Its tasks outlive this process, and other processes change them. */
  readonly isDurable: boolean;
  open(settings: QueueSettings): void | Promise<void>;
  /** Resolves once the task is stored. Like `read` and `write`, it rejects soon, and with a `QueueFault`. */
  add(task: NewTask): Promise<void>;
  /** `undefined` if there is no such task. */
  read(id: string, fields: readonly TaskField[]): Promise<(string | undefined)[] | undefined>;
  /** Resolves to whether the value is stored. `notes` are replaced, and any other field keeps its first value. */
  write(id: string, field: WrittenField, value: string): Promise<boolean>;
  /** The task's outcome has been fetched, so it is the first to go when room is short. */
  noteFetched?(id: string): void;
  /** Nobody will ask for this finished task again. */
  remove(id: string): void;
  /** Starts to hand out jobs. `run` never rejects. */
  work(concurrency: number, run: (job: Job) => Promise<JobEnd>): void;
  setConcurrency(concurrency: number): void;
  /** Hands out no more jobs. Resolves once the end of each one that is out has been noted. */
  stopWork(): Promise<void>;
  close(): void | Promise<void>;
}

/** Why a queue has not done what it was asked. After `unconfirmed`, it may have done it all the same. */
export interface QueueFault extends Error {
  readonly fault: 'full' | 'away' | 'unconfirmed';
}

export function queueFault(fault: QueueFault['fault'], cause?: unknown): QueueFault {
  return Object.assign(new Error(`The task queue is ${fault}.`, { cause }), { fault });
}

export function faultOf(error: unknown): QueueFault['fault'] | undefined {
  return (error as Partial<QueueFault> | undefined)?.fault;
}
