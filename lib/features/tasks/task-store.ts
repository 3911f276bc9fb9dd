import {
  createCipheriv,
  createDecipheriv,
  createSecretKey,
  hkdfSync,
  type KeyObject,
  randomBytes,
} from 'node:crypto';
import type { ElicitResult } from '@modelcontextprotocol/server';
import { type Caller, LOCAL } from '../../call/call.types.js';
import type { Runtime } from '../../call/runtime.js';
import { SetMap } from '../../support/collections.js';
import { toJsonText } from '../../support/json.js';
import { MAX_DELAY_MS } from '../../support/waiting.js';
import { restoreCaller } from './kept-caller.js';
import type { TaskField, TaskQueue, WrittenField } from './task-queue.js';
import {
  type Ending,
  ENDINGS,
  type StoredOutcome,
  storedOutcome,
  type Task,
  type TaskNotes,
  type TaskRecord,
  type TaskState,
  timeLeftOf,
} from './task.js';

/** A queue builds its Redis keys from the id that a client sends, so only a UUID may reach it. */
const TASK_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** Reads and writes the tasks in a queue, and seals all that goes into it. Its methods pass on a `QueueFault`. */
export class TaskStore {
  private readonly watches = new SetMap<string, TaskWatch>();
  private opening?: Promise<void>;
  private stopping?: Promise<void>;

  constructor(
    readonly queue: TaskQueue,
    private readonly seal: Seal,
    private readonly runtime: Runtime,
    private readonly ttlMs: number,
  ) {}

  get isOpen(): boolean {
    return this.opening !== undefined;
  }

  get isStopping(): boolean {
    return this.stopping !== undefined;
  }

  /** Connects the queue, once. Call it before any use, since a provider may call a task tool before our hooks have run. */
  open(): Promise<void> {
    const { limits, log } = this.runtime;
    return (this.opening ??= Promise.resolve(this.queue.open({ ...limits, ttlMs: this.ttlMs, log })));
  }

  /** Stops the queue from handing out jobs, and wakes the calls that wait. Resolves when the running jobs have ended. */
  stop(): Promise<void> {
    this.stopping ??= this.queue.stopWork();
    for (const id of this.watches.keys()) this.wake(id);
    return this.stopping;
  }

  add({ id, ...record }: Task): Promise<void> {
    const sealed = this.seal.seal(`${id}/record`, record);
    return this.queue.add({ id, name: record.tool, owner: record.owner, record: sealed });
  }

  /** `undefined` for a record of a later format, or one that was sealed with another secret. */
  taskIn(id: string, sealed: string | undefined): Task | undefined {
    const record = this.seal.open<TaskRecord>(`${id}/record`, sealed);
    return record && Object.assign(record, { id });
  }

  async find(id: string): Promise<Task | undefined> {
    const task = TASK_ID.test(id) ? this.taskIn(id, (await this.queue.read(id, ['record']))?.[0]) : undefined;
    return task && timeLeftOf(task) > 0 ? task : undefined;
  }

  /** `undefined` if the queue no longer has the task. */
  async stateOf(task: Task): Promise<TaskState | undefined> {
    const { id } = task;
    const fields = await this.queue.read(id, ['notes', 'outcome', 'ended']);
    if (!fields) return undefined;
    const notes = this.seal.open<TaskNotes>(`${id}/notes`, fields[0]);
    let outcome = this.seal.open<StoredOutcome>(`${id}/outcome`, fields[1]);
    // The queue is done with the job, but no worker has stored an outcome.
    if (!outcome && fields[2]) {
      const ending = ENDINGS.interrupted(task);
      await this.outcomeWriter(task, ending)();
      outcome = storedOutcome(ending);
    }
    const asked = outcome ? [] : Object.entries(notes?.questions ?? {});
    const keys = asked.map(([key]) => key);
    const answers = await this.answers(id, keys);
    return {
      updatedAt: outcome?.at ?? notes?.at ?? task.createdAt,
      progress: notes?.progress,
      questions: Object.fromEntries(asked.filter((_entry, index) => !answers[index])),
      outcome,
    };
  }

  async answers(id: string, keys: readonly string[]): Promise<(ElicitResult | undefined)[]> {
    const fields = keys.map((key): TaskField => `answer.${key}`);
    const sealed = fields.length > 0 ? await this.queue.read(id, fields) : [];
    return fields.map((field, index) => this.seal.open<ElicitResult>(`${id}/${field}`, sealed?.[index]));
  }

  saveAnswer(id: string, key: string, answer: ElicitResult): Promise<boolean> {
    return this.writer(id, `answer.${key}`, answer)();
  }

  saveNotes(id: string, notes: TaskNotes): Promise<boolean> {
    return this.writer(id, 'notes', notes)();
  }

  /**
   * Returns a function that stores the ending, and may be called again after a fault. The first ending that is stored
   * wins, and the process that stored it emits the task's one event.
   */
  outcomeWriter(task: Task, ending: Ending, caller?: Caller): () => Promise<void> {
    const write = this.writer(task.id, 'outcome', storedOutcome(ending));
    return async () => {
      if (await write()) this.report(task, ending, caller);
    };
  }

  callerOf(task: Task): Caller {
    return restoreCaller(task, this.runtime.identities);
  }

  /** Emits the event of the task's call. */
  report(task: Task, { error }: Ending, caller?: Caller): void {
    const { events } = this.runtime;
    if (!events.observed) return;
    const facts = {
      name: task.tool,
      source: LOCAL,
      args: task.args,
      caller: caller ?? this.callerOf(task),
      arrival: task,
      startedAt: performance.now() - (Date.now() - task.createdAt),
    };
    events.report(facts, error);
  }

  /** Call it before reading the task, so that no change is missed. */
  watch(id: string): TaskWatch {
    const watch: TaskWatch = new TaskWatch(this.queue.isDurable, () => this.watches.delete(id, watch));
    this.watches.add(id, watch);
    return watch;
  }

  private wake(id: string): void {
    for (const watch of this.watches.get(id)) watch.wake();
  }

  /** Seals the value only once, so that after an unconfirmed write the queue can tell that a retry has the same value. */
  private writer(id: string, field: WrittenField, value: unknown): () => Promise<boolean> {
    const sealed = this.seal.seal(`${id}/${field}`, value);
    return async () => {
      const isStored = await this.queue.write(id, field, sealed);
      if (isStored) this.wake(id);
      return isStored;
    };
  }
}

/** The version of the stored format. An optional field may be added to it. Any other change needs a new number. */
const VERSION = '1.';
const CIPHER = 'aes-256-gcm';
const IV_BYTES = 12;
const TAG_BYTES = 16;
const IVS_PER_DRAW = 256;

/**
 * Encrypts what a queue holds, and ties each value to its `place`, which is its task and field. So whoever can write to
 * Redis can neither forge a task nor move a field to another. A value is the version, then IV, tag and ciphertext in base64.
 */
export class Seal {
  private readonly key: KeyObject;
  private random = Buffer.alloc(0);

  constructor(secret: string | undefined) {
    const derived = hkdfSync('sha256', secret ?? randomBytes(32), '', 'nestjs-mcp-tools task', 32);
    this.key = createSecretKey(Buffer.from(derived));
  }

  seal(place: string, value: unknown): string {
    const iv = this.nextIv();
    const cipher = createCipheriv(CIPHER, this.key, iv).setAAD(Buffer.from(VERSION + place));
    const parts = [cipher.update(toJsonText(value)), cipher.final()];
    return VERSION + Buffer.concat([iv, cipher.getAuthTag(), ...parts]).toString('base64');
  }

  /** `undefined` for a value of another version, secret or place. */
  open<Value>(place: string, sealed: string | undefined): Value | undefined {
    if (!sealed?.startsWith(VERSION)) return undefined;
    const bytes = Buffer.from(sealed.slice(VERSION.length), 'base64');
    try {
      const decipher = createDecipheriv(CIPHER, this.key, bytes.subarray(0, IV_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher
        .setAAD(Buffer.from(VERSION + place))
        .setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
      const text = decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES)).toString();
      decipher.final();
      return JSON.parse(text) as Value;
    } catch {
      return undefined;
    }
  }

  /** Random bytes are drawn in bulk, since one call of `randomBytes` costs as much as sealing a value. */
  private nextIv(): Buffer {
    if (this.random.length === 0) this.random = randomBytes(IV_BYTES * IVS_PER_DRAW);
    const iv = this.random.subarray(0, IV_BYTES);
    this.random = this.random.subarray(IV_BYTES);
    return iv;
  }
}

const SHORTEST_POLL_MS = 50;
const LONGEST_POLL_MS = 500;

/** Waits for a task to change. Changes by other processes are polled for, since a pub/sub message could be lost. */
export class TaskWatch {
  private readonly startedAt = performance.now();
  private isAwake = false;
  private resume?: () => void;

  constructor(
    private readonly polls: boolean,
    private readonly unlist: () => void,
  ) {}

  /** Resolves when the task may have changed, or after `ms`. Polls get rarer as the watch gets older. */
  async next(ms = MAX_DELAY_MS): Promise<void> {
    if (!this.isAwake) {
      const pollMs = Math.min(SHORTEST_POLL_MS + (performance.now() - this.startedAt) / 4, LONGEST_POLL_MS);
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.resume = resolve;
        timer = setTimeout(resolve, Math.ceil(Math.min(ms, this.polls ? pollMs : MAX_DELAY_MS)));
      });
      clearTimeout(timer);
    }
    this.isAwake = false;
  }

  readonly wake = (): void => {
    this.isAwake = true;
    this.resume?.();
  };

  stop(): void {
    this.unlist();
    this.wake();
  }
}
