import type { ElicitResult } from '@modelcontextprotocol/server';
import { performAdmitted } from '../../call/call-chain.js';
import type { Question } from '../../call/call-context.js';
import type { CallHandle } from '../../call/call-options.js';
import type { Caller, ToolProgress, ToolResult } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { holderNamed } from '../../support/shared-limit.js';
import { cut, digest } from '../../support/text.js';
import { ignore, watchSignal } from '../../support/waiting.js';
import type { ToolBinding } from '../../tool/tool-binding.js';
import type { TaskStore } from './task-store.js';
import type { TaskWatch } from './task-watch.js';
import { type Task, timeLeftOf } from './task.js';

/** A job's progress and questions are stored at most this often. */
const NOTE_EVERY_MS = 100;
const MAX_MESSAGE_LENGTH = 1000;

/** Runs a long wait, during which another job may run in this one's slot. */
export type WithoutSlot = <Answer>(wait: () => Promise<Answer>) => Promise<Answer>;

/** One run of a task's tool. It writes the progress and the questions to the store, and reads the answers from it. */
export class JobRun {
  readonly caller: Caller;
  isOver = false;
  /** The task got its outcome from somebody else while the job ran, as when it is cancelled. */
  wasEndedElsewhere = false;
  private call?: CallHandle;
  /** It starts a turn after the job, so that one which ends at once does not pay for it. */
  private watch?: TaskWatch;
  private progress?: ToolProgress;
  private readonly openQuestions = new Map<
    string,
    { question: Question; answer(result: ElicitResult): void }
  >();
  private readonly timesAsked = new Map<string, number>();
  private notedAt = -Infinity;

  constructor(
    private readonly task: Task,
    private readonly store: TaskStore,
    private readonly withoutSlot: WithoutSlot,
    /** True from the start if an earlier run has left notes, which have to be overwritten. */
    private hasUnsavedNotes: boolean,
  ) {
    this.caller = store.callerOf(task);
  }

  /** Rejects with a `ToolError`. `enter` runs work in this job's async context, from any other. */
  async run(binding: ToolBinding, enter: (work: () => void) => void): Promise<ToolResult> {
    const { task } = this;
    const { request, auth, skipGuards } = this.caller;
    const leftMs = roundedUp(Math.max(timeLeftOf(task), 1));
    const syncing = setImmediate(() => void this.syncWithStore());
    try {
      return await performAdmitted(binding, task.args, {
        request,
        auth,
        skipGuards,
        isForModel: task.isForModel ?? task.via !== 'process',
        origin: {
          enter,
          deadlines: { timeoutMs: binding.operation.timeoutMs ?? leftMs, maxTotalMs: leftMs },
          checksAnswers: true,
          attach: (call) => (this.call = call),
        },
        onProgress: (progress) => {
          this.progress = progress;
          this.notesChanged();
        },
        onElicit: (question, { signal }) => this.ask(question, signal, binding),
      });
    } finally {
      this.isOver = true;
      clearImmediate(syncing);
      this.watch?.stop();
    }
  }

  private notesChanged(): void {
    if (!this.hasUnsavedNotes) this.watch?.wake();
    this.hasUnsavedNotes = true;
  }

  private async ask(
    question: Question,
    signal: AbortSignal,
    { operation, policy }: ToolBinding,
  ): Promise<ElicitResult> {
    const { whyNoQuestions } = this.task;
    if (whyNoQuestions)
      throw new ToolError(`${operation.displayName} has to ask the user, ${whyNoQuestions}`);
    const place = policy.runtime.openQuestion(operation, holderNamed(this.task.owner));
    // The key comes from the question's content, so a job that runs again reuses an answer only for the same question.
    const text = digest(JSON.stringify(question));
    const times = this.timesAsked.get(text) ?? 0;
    this.timesAsked.set(text, times + 1);
    const key = `${text}.${times}`;
    let unwatch = ignore;
    try {
      return await this.withoutSlot(
        () =>
          new Promise<ElicitResult>((answer, reject) => {
            this.openQuestions.set(key, { question, answer });
            this.notesChanged();
            unwatch = watchSignal(signal, () => reject(signal.reason as Error));
          }),
      );
    } finally {
      place.resize(0);
      unwatch();
      this.openQuestions.delete(key);
      this.notesChanged();
    }
  }

  /** Runs beside the job. If the queue is down, the job goes on, and the next round repeats the failed write or read. */
  private async syncWithStore(): Promise<void> {
    const watch = (this.watch = this.store.watch(this.task.id));
    // The task may have changed before it was watched.
    if (this.hasUnsavedNotes || !this.store.queue.isDurable) watch.wake();
    for (;;) {
      await watch.next(this.hasUnsavedNotes ? NOTE_EVERY_MS : undefined);
      if (this.isOver) return;
      await this.writeNotes();
      await this.readChanges().catch(ignore);
    }
  }

  private async writeNotes(): Promise<void> {
    if (!this.hasUnsavedNotes || performance.now() - this.notedAt < NOTE_EVERY_MS) return;
    const { progress } = this;
    const questions = Object.fromEntries(
      Array.from(this.openQuestions, ([key, { question }]) => [key, question]),
    );
    this.notedAt = performance.now();
    this.hasUnsavedNotes = false;
    const message = progress?.message && cut(String(progress.message), MAX_MESSAGE_LENGTH);
    const notes = { at: Date.now(), progress: progress && { ...progress, message }, questions };
    await this.store.saveNotes(this.task.id, notes).catch(() => (this.hasUnsavedNotes = true));
  }

  /** Cancels the call if the task has ended or gone, and otherwise delivers the answers that have come. */
  private async readChanges(): Promise<void> {
    const { store, task } = this;
    const fields = await store.queue.read(task.id, ['outcome']);
    this.wasEndedElsewhere = fields?.[0] !== undefined;
    if (!fields || this.wasEndedElsewhere) return this.call?.cancel();
    const keys = [...this.openQuestions.keys()];
    for (const [index, answer] of (await store.answers(task.id, keys)).entries())
      if (answer) this.openQuestions.get(keys[index] as string)?.answer(answer);
  }
}

/** Node makes and keeps a list for each duration of a timer, so a long one is rounded to whole seconds. */
function roundedUp(ms: number): number {
  return ms > 60_000 ? Math.ceil(ms / 1000) * 1000 : ms;
}
