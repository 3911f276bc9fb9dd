import type { ElicitResult } from '@modelcontextprotocol/server';
import { performAdmitted } from '../../call/call-chain.js';
import type { Question } from '../../call/call-context.js';
import type { CallHandle } from '../../call/call-options.js';
import type { Caller, ToolProgress, ToolResult } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { cut, digest } from '../../support/text.js';
import { ignore, watchSignal } from '../../support/waiting.js';
import type { ToolBinding } from '../../tool/tool-binding.js';
import type { TaskStore } from './task-store.js';
import type { TaskWatch } from './task-watchers.js';
import { type Task, timeLeftOf } from './task.js';

const NOTE_EVERY_MS = 100;
const MAX_MESSAGE_LENGTH = 1000;

/** Runs a wait for the user's answer, during which the job leaves its place to another. */
export type WhileAsking = <Answer>(wait: () => Promise<Answer>) => Promise<Answer>;

/** One run of a task's tool. It writes the progress and the questions to the store, and reads what comes back. */
export class JobRun {
  readonly caller: Caller;
  isOver = false;
  /** The task got its outcome from somebody else while the job ran, as when it is cancelled. */
  wasEndedElsewhere = false;
  private call?: CallHandle;
  private readonly watch: TaskWatch;
  private progress?: ToolProgress;
  private readonly open = new Map<string, { question: Question; answer(result: ElicitResult): void }>();
  private readonly timesAsked = new Map<string, number>();
  private hasNews = false;
  private notedAt = -Infinity;

  /** `isRepeat` says that an earlier run has left notes, which are no longer true. */
  constructor(
    private readonly task: Task,
    private readonly store: TaskStore,
    private readonly whileAsking: WhileAsking,
    isRepeat: boolean,
  ) {
    this.caller = store.callerOf(task);
    this.watch = store.watchers.watch(task.id);
    this.hasNews = isRepeat;
  }

  /** `enter` runs work as a part of this job, from any async context. It rejects with a `ToolError`. */
  async run(binding: ToolBinding, enter: (work: () => void) => void): Promise<ToolResult> {
    const { task } = this;
    const { request, auth, skipGuards } = this.caller;
    const leftMs = Math.max(timeLeftOf(task), 1);
    void this.keepInTouch();
    try {
      return await performAdmitted(binding, task.args, {
        request,
        auth,
        skipGuards,
        origin: {
          enter,
          deadlines: { timeoutMs: binding.operation.timeoutMs ?? leftMs, maxTotalMs: leftMs },
          checksAnswers: true,
          attach: (call) => (this.call = call),
        },
        onProgress: (progress) => {
          this.progress = progress;
          this.announce();
        },
        onElicit: (question, { signal }) => this.ask(question, signal, binding),
      });
    } finally {
      this.isOver = true;
      this.watch.stop();
    }
  }

  private announce(): void {
    if (!this.hasNews) this.watch.wake();
    this.hasNews = true;
  }

  private async ask(
    question: Question,
    signal: AbortSignal,
    { operation }: ToolBinding,
  ): Promise<ElicitResult> {
    const { whyNoQuestions } = this.task;
    if (whyNoQuestions)
      throw new ToolError(`${operation.displayName} has to ask the user, ${whyNoQuestions}`);
    // A key names the question's text, so a job that runs again finds the answers that it has had, and no others.
    const text = digest(JSON.stringify(question));
    const times = this.timesAsked.get(text) ?? 0;
    this.timesAsked.set(text, times + 1);
    const key = `${text}.${times}`;
    let unwatch = ignore;
    try {
      return await this.whileAsking(
        () =>
          new Promise<ElicitResult>((answer, reject) => {
            this.open.set(key, { question, answer });
            this.announce();
            unwatch = watchSignal(signal, () => reject(signal.reason as Error));
          }),
      );
    } finally {
      unwatch();
      this.open.delete(key);
      this.announce();
    }
  }

  /** The job goes on while the queue is away, and what could not be said or heard is tried again. */
  private async keepInTouch(): Promise<void> {
    for (;;) {
      await this.watch.next(this.hasNews ? NOTE_EVERY_MS : undefined);
      if (this.isOver) return;
      await this.tell();
      await this.listen().catch(ignore);
    }
  }

  private async tell(): Promise<void> {
    if (!this.hasNews || performance.now() - this.notedAt < NOTE_EVERY_MS) return;
    const { progress } = this;
    const questions = Object.fromEntries(Array.from(this.open, ([key, { question }]) => [key, question]));
    this.notedAt = performance.now();
    this.hasNews = false;
    const message = progress?.message && cut(String(progress.message), MAX_MESSAGE_LENGTH);
    const notes = { at: Date.now(), progress: progress && { ...progress, message }, questions };
    await this.store.note(this.task.id, notes).catch(() => (this.hasNews = true));
  }

  private async listen(): Promise<void> {
    const { store, task } = this;
    const fields = await store.queue.read(task.id, ['outcome']);
    this.wasEndedElsewhere = fields?.[0] !== undefined;
    if (!fields || this.wasEndedElsewhere) return this.call?.cancel();
    const keys = [...this.open.keys()];
    for (const [index, answer] of (await store.answers(task.id, keys)).entries())
      if (answer) this.open.get(keys[index] as string)?.answer(answer);
  }
}
