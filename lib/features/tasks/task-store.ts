import type { ElicitResult } from '@modelcontextprotocol/server';
import { type Caller, LOCAL } from '../../call/call.types.js';
import type { Runtime } from '../../call/runtime.js';
import type { ToolError } from '../../call/tool.error.js';
import { SetMap } from '../../support/collections.js';
import { toJson } from '../../support/json.js';
import type { Seal } from '../../support/seal.js';
import { holderNamed, Share } from '../../support/shared-limit.js';
import { LONG_TEXT, memoryOf, mostMemoryOf } from '../../support/size.js';
import { ignore } from '../../support/waiting.js';
import { type KeptCaller, restoreCaller } from './kept-caller.js';
import {
  SHORT_VALUE,
  type StoredValue,
  type TaskField,
  type TaskQueue,
  type WrittenField,
} from './task-queue.js';
import { TaskWatch } from './task-watch.js';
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

/** Stores a value, and may be called again after a fault. With `isUrgent`, it may take more than its owner's share. */
export interface Writer {
  (isUrgent?: boolean): Promise<boolean>;
  readonly bytes: number;
}

/** Reads and writes the tasks in a queue, and seals all that goes into it. Its methods pass on a `QueueFault`. */
export class TaskStore {
  private readonly watches = new SetMap<string, TaskWatch>();
  private opening?: Promise<void>;
  private stopping?: Promise<void>;
  private hasWarned = false;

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

  async add(task: Task): Promise<void> {
    const { queue, seal } = this;
    const { id } = task;
    const record = { storeRun: await queue.storeRun?.(), ...task, id: undefined };
    const sealed = seal.seal(`${id}/record`, record);
    await queue.add({ id, name: record.tool, owner: seal.aliasOf(record.owner), record: sealed });
    // Without its head the task still works, and each poll has to read its arguments.
    if (sealed.length > LONG_TEXT)
      await this.writer(id, 'head', { ...record, args: undefined })().catch(ignore);
  }

  /** `undefined` for a record of a later format, or one that was sealed with another secret. */
  taskIn(id: string, sealed: string | undefined): Task | undefined {
    const record = this.seal.open<TaskRecord>(`${id}/record`, sealed);
    if (!record) this.warnOfUnreadable();
    return record && Object.assign(record, { id });
  }

  /** The task comes without its arguments if those are long. */
  async find(id: string): Promise<Task | undefined> {
    const [head, record] = (TASK_ID.test(id) && (await this.queue.read(id, ['head', 'record']))) || [];
    const found = await (head
      ? this.opened<TaskRecord>(id, 'head', head)
      : this.opened<TaskRecord>(id, 'record', record));
    const task = found && { ...found, id, args: typeof record === 'number' ? undefined : found.args };
    return task && timeLeftOf(task) > 0 ? task : undefined;
  }

  /** Runs `work` with the task's arguments, which count against the memory for results meanwhile. */
  async withArguments<Value>(task: Task, work: (args: unknown) => Value | Promise<Value>): Promise<Value> {
    if (task.args !== undefined) return work(task.args);
    return this.unpack(task.id, 'record', Infinity, (record?: TaskRecord) => work(record?.args));
  }

  /** `undefined` if the queue no longer has the task. */
  async stateOf(task: Task): Promise<TaskState | undefined> {
    const { id } = task;
    const fields = await this.queue.read(id, ['notes', 'outcome', 'ended']);
    if (!fields) return undefined;
    const notes = await this.opened<TaskNotes>(id, 'notes', fields[0]);
    let outcome = await this.opened<StoredOutcome>(id, 'outcome', fields[1]);
    // The stored outcome stays as it is, for a replica that can read it.
    if (!outcome && fields[1]) {
      this.warnOfUnreadable();
      outcome = storedOutcome(ENDINGS.unreadable(task));
    }
    // The queue is done with the job, but no worker has stored an outcome.
    if (!outcome && fields[2]) {
      const ending = ENDINGS.interrupted(task);
      await this.outcomeWriter(task, ending)();
      outcome = storedOutcome(ending);
    }
    const asked = outcome ? [] : Object.entries(notes?.questions ?? {});
    const keys = asked.map(([key]) => key);
    const answers = keys.length > 0 ? await this.storedAnswers(id, keys) : [];
    return {
      updatedAt: outcome?.at ?? notes?.at ?? task.createdAt,
      progress: notes?.progress,
      questions: Object.fromEntries(asked.filter((_entry, index) => !answers[index])),
      outcome,
    };
  }

  async answers(id: string, keys: readonly string[]): Promise<(ElicitResult | undefined)[]> {
    const stored = await this.storedAnswers(id, keys);
    return Promise.all(
      keys.map((key, index) => this.opened<ElicitResult>(id, `answer.${key}`, stored[index])),
    );
  }

  saveAnswer({ id, owner }: Task, key: string, answer: ElicitResult): Promise<boolean> {
    return this.writer(id, `answer.${key}`, answer, owner)();
  }

  saveNotes(id: string, notes: TaskNotes): Promise<boolean> {
    return this.writer(id, 'notes', notes)();
  }

  /** The first ending that is stored wins, and the process that stored it emits the task's one event. */
  outcomeWriter(task: Task, ending: Ending, caller?: Caller): Writer {
    const write = this.writer(task.id, 'outcome', storedOutcome(ending), task.owner);
    // Only the error is kept, so that a result which has to wait does not stay on the heap as objects.
    const { error } = ending;
    const writeAndReport = async (isUrgent?: boolean): Promise<boolean> => {
      const isStored = await write(isUrgent);
      if (isStored) await this.report(task, error, caller);
      return isStored;
    };
    return Object.assign(writeAndReport, { bytes: write.bytes });
  }

  noteFetched({ id, owner }: Task): void {
    this.queue.noteFetched(id, this.seal.aliasOf(owner));
  }

  /** For a finished task that nobody will ask for again. */
  remove(task: Task): void {
    this.noteFetched(task);
    this.queue.remove(task.id);
  }

  /** Call it once, for a task that was read from the queue. */
  callerOf(task: Task): Caller {
    return restoreCaller(task, this.runtime);
  }

  /** Emits the event of the task's call. */
  async report(task: Task, error: ToolError | undefined, caller?: Caller): Promise<void> {
    const { events } = this.runtime;
    if (!events.observed) return;
    const facts = {
      id: task.id,
      kind: 'tool' as const,
      name: task.tool,
      confirmed: task.confirmed,
      source: LOCAL,
      caller: caller ?? this.callerOf({ ...task, caller: toJson(task.caller) as KeptCaller }),
      arrival: task,
      startedAt: performance.now() - (Date.now() - task.createdAt),
    };
    const emit = (args?: unknown): void => events.report({ ...facts, args }, error);
    await this.withArguments(task, emit).catch(() => emit());
  }

  /** Call it before reading the task, so that no change is missed. */
  watch(id: string): TaskWatch {
    const watch: TaskWatch = new TaskWatch(this.queue.isDurable, () => this.watches.delete(id, watch));
    this.watches.add(id, watch);
    return watch;
  }

  private warnOfUnreadable(): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.runtime.log.warn(
      'A task in the queue cannot be read here. It was stored by a later version of this package, or with a server.stateSecret that this replica lacks. Give all replicas the same secrets.',
    );
  }

  private wake(id: string): void {
    for (const watch of this.watches.get(id)) watch.wake();
  }

  private async storedAnswers(id: string, keys: readonly string[]): Promise<StoredValue[]> {
    const fields = keys.map((key): TaskField => `answer.${key}`);
    return (fields.length > 0 && (await this.queue.read(id, fields))) || [];
  }

  private opened<Value>(
    id: string,
    field: TaskField,
    stored: StoredValue,
  ): Value | undefined | Promise<Value | undefined> {
    if (typeof stored !== 'number') return this.seal.open<Value>(`${id}/${field}`, stored);
    return this.unpack(id, field, stored, (value?: Value) => value);
  }

  /** Reads a long field once there is room for it as objects. Many polls at once would otherwise fill the heap. */
  private async unpack<Value, Result>(
    id: string,
    field: TaskField,
    length: number,
    work: (value?: Value) => Result | Promise<Result>,
  ): Promise<Result> {
    const { resultBytes } = this.runtime;
    const memory = new Share(resultBytes, holderNamed(id));
    await memory.whenResized(mostMemoryOf(length));
    try {
      const value = this.seal.open<Value>(`${id}/${field}`, await this.queue.readWhole(id, field));
      memory.correct(memoryOf(value));
      return await work(value);
    } finally {
      // By the next turn of the event loop, the value has been written to its response.
      setImmediate(() => memory.resize(0));
    }
  }

  /** Seals the value only once, so that after an unconfirmed write the queue can tell that a retry has the same value. */
  private writer(id: string, field: WrittenField, value: unknown, owner?: string): Writer {
    const sealed = this.seal.seal(`${id}/${field}`, value);
    const write = async (isUrgent?: boolean): Promise<boolean> => {
      const needsRoom = owner !== undefined && !isUrgent && sealed.length > SHORT_VALUE;
      const alias = needsRoom ? this.seal.aliasOf(owner) : undefined;
      const isStored = await this.queue.write(id, field, sealed, alias);
      if (isStored) this.wake(id);
      return isStored;
    };
    return Object.assign(write, { bytes: sealed.length });
  }
}
