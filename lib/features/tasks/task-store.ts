import type { ElicitResult } from '@modelcontextprotocol/server';
import { type Caller, LOCAL } from '../../call/call.types.js';
import type { Runtime } from '../../call/runtime.js';
import { restoreCaller } from './kept-caller.js';
import type { Seal } from './seal.js';
import { ENDINGS } from './task-endings.js';
import type { TaskField, TaskQueue, WrittenField } from './task-queue.js';
import { TaskWatchers } from './task-watchers.js';
import {
  type Ending,
  type StoredOutcome,
  storedOutcome,
  type Task,
  type TaskNotes,
  type TaskRecord,
  type TaskState,
  timeLeftOf,
} from './task.js';

/** A queue builds its keys from an id, so no other text may get there. */
const TASK_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** Reads and changes the tasks in a queue. Each method rejects with the queue's fault. */
export class TaskStore {
  readonly watchers: TaskWatchers;

  constructor(
    readonly queue: TaskQueue,
    private readonly seal: Seal,
    private readonly runtime: Runtime,
  ) {
    this.watchers = new TaskWatchers(queue.isDurable);
  }

  add({ id, ...record }: Task): Promise<void> {
    const sealed = this.seal.close(`${id}/record`, record);
    return this.queue.add({ id, name: record.tool, owner: record.owner, record: sealed });
  }

  /** `undefined` for a record of a later format, or one that was sealed with another secret. */
  open(id: string, sealed: string | undefined): Task | undefined {
    const record = this.seal.open<TaskRecord>(`${id}/record`, sealed);
    return record && Object.assign(record, { id });
  }

  async find(id: string): Promise<Task | undefined> {
    const task = TASK_ID.test(id) ? this.open(id, (await this.queue.read(id, ['record']))?.[0]) : undefined;
    return task && timeLeftOf(task) > 0 ? task : undefined;
  }

  /** `undefined` if the queue no longer has the task. */
  async stateOf(task: Task): Promise<TaskState | undefined> {
    const { id } = task;
    const fields = await this.queue.read(id, ['notes', 'outcome', 'ended']);
    if (!fields) return undefined;
    const notes = this.seal.open<TaskNotes>(`${id}/notes`, fields[0]);
    let outcome = this.seal.open<StoredOutcome>(`${id}/outcome`, fields[1]);
    // No worker could store an outcome, and none will try again.
    if (!outcome && fields[2]) {
      const ending = ENDINGS.interrupted(task);
      await this.settlement(task, ending)();
      outcome = storedOutcome(ending);
    }
    const asked = outcome ? [] : Object.entries(notes?.questions ?? {});
    const answers = await this.answers(
      id,
      asked.map(([key]) => key),
    );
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

  answer(id: string, key: string, answer: ElicitResult): Promise<boolean> {
    return this.writer(id, `answer.${key}`, answer)();
  }

  note(id: string, notes: TaskNotes): Promise<boolean> {
    return this.writer(id, 'notes', notes)();
  }

  /**
   * Returns the function that stores an ending, which may be called again after a fault. The first ending that is
   * stored counts, and whoever stored it emits the task's one event.
   */
  settlement(task: Task, ending: Ending, caller?: Caller): () => Promise<void> {
    const outcome = storedOutcome(ending);
    const write = this.writer(task.id, 'outcome', outcome);
    return async () => {
      if (await write()) this.report(task, ending, caller);
    };
  }

  callerOf(task: Task): Caller {
    return restoreCaller(task, this.runtime.identities);
  }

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

  /** It seals once, so that a queue which is sent the value again knows it for the one that it has stored. */
  private writer(id: string, field: WrittenField, value: unknown): () => Promise<boolean> {
    const sealed = this.seal.close(`${id}/${field}`, value);
    return async () => {
      const isStored = await this.queue.write(id, field, sealed);
      if (isStored) this.watchers.wake(id);
      return isStored;
    };
  }
}
