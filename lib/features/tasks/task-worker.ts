import { AsyncLocalStorage } from 'node:async_hooks';
import type { ElicitResult } from '@modelcontextprotocol/server';
import { performAdmitted } from '../../call/call-chain.js';
import type { Question } from '../../call/call-context.js';
import type { CallHandle } from '../../call/call-options.js';
import type { Caller, ToolProgress, ToolResult } from '../../call/call.types.js';
import { isMasked } from '../../call/failure.js';
import type { Runtime } from '../../call/runtime.js';
import { ShutDown, ToolError } from '../../call/tool.error.js';
import { logFailure } from '../../support/log.js';
import { Share, SharedLimit } from '../../support/shared-limit.js';
import { cut, digest, quote } from '../../support/text.js';
import { ignore, sleep, watchSignal } from '../../support/waiting.js';
import type { ToolBinding } from '../../tool/tool-binding.js';
import { faultOf, type Job, type JobEnd } from './task-queue.js';
import type { TaskStore, TaskWatch } from './task-store.js';
import { type Ending, ENDINGS, type Task, timeLeftOf } from './task.js';

const RETRY_MS = 250;
/** An idempotent job runs again after its worker has died, up to this many times. It may be what kills them. */
const MAX_DEATHS = 5;

/** Takes jobs from the queue, decides whether each may run, and stores its outcome. */
export class TaskWorker {
  state: 'new' | 'working' | 'stopping' | 'closed' = 'new';
  private readonly inProgress = new Map<string, Promise<JobEnd>>();
  private readonly currentRun = new AsyncLocalStorage<JobRun>();
  private running = 0;
  private readonly asking: SharedLimit;

  constructor(
    private readonly store: TaskStore,
    private readonly runtime: Runtime,
    private readonly concurrency: number,
    private readonly bindingOf: (tool: string) => ToolBinding | undefined,
  ) {
    this.asking = new SharedLimit(runtime.limits.maxOpenQuestions);
  }

  /** Whether the current async context belongs to a running job. */
  get isInJob(): boolean {
    return this.currentRun.getStore()?.isOver === false;
  }

  start(): void {
    if (this.state !== 'new') return;
    this.state = 'working';
    this.store.queue.work(this.concurrency, (job) => this.takeOnce(job));
  }

  /** A job whose lock has lapsed, as after blocking the event loop, may be handed to us again. It must not run twice. */
  private takeOnce(job: Job): Promise<JobEnd> {
    const inProgress =
      this.inProgress.get(job.id) ??
      this.take(job)
        .catch((error: unknown): JobEnd => {
          logFailure(this.runtime.log, `Task ${job.id} has no outcome`, error);
          return 'done';
        })
        .finally(() => this.inProgress.delete(job.id));
    this.inProgress.set(job.id, inProgress);
    return inProgress;
  }

  private async take({ id, record, isFresh, mayHandBack }: Job): Promise<JobEnd> {
    const { store } = this;
    const task = store.taskIn(id, record);
    const binding = task && this.bindingOf(task.tool);
    // During a deployment, a newer worker may have the tool, or read the format.
    if (!binding && mayHandBack) return 'handed back';
    if (!task)
      throw new Error(
        'It was stored by a later version of this package, or with another server.stateSecret.',
      );

    const fields = isFresh
      ? []
      : await this.retrying(() => store.queue.read(id, ['outcome', 'deaths', 'notes']));
    const [outcome, deaths = '0', notes] = fields ?? [];
    if (outcome) return 'done';
    if (!fields || timeLeftOf(task) <= 0) return this.settle(task, ENDINGS.expired(task));
    if (!binding) return this.settle(task, ENDINGS.unknownTool(task));
    const mayRepeat = binding.operation.definition.annotations?.idempotentHint === true;
    if (Number(deaths) > (mayRepeat ? MAX_DEATHS : 0)) return this.settle(task, ENDINGS.interrupted(task));
    if (this.state !== 'working')
      return store.queue.isDurable ? 'handed back' : this.settle(task, ENDINGS.notStarted(task));

    const run = new JobRun(task, store, this.whileAsking, notes !== undefined);
    try {
      const result = await this.runInContext(run, binding);
      return this.settle(task, { result }, run);
    } catch (thrown) {
      const error = thrown as ToolError;
      if (error instanceof ShutDown)
        return mayRepeat && store.queue.isDurable
          ? 'handed back'
          : this.settle(task, ENDINGS.interrupted(task), run);
      if (timeLeftOf(task) <= 0) return this.settle(task, ENDINGS.expired(task), run);
      return this.settle(task, { status: isMasked(error) ? 'failed' : 'completed', error }, run);
    }
  }

  private async runInContext(run: JobRun, binding: ToolBinding): Promise<ToolResult> {
    this.running++;
    try {
      const enter = <Value>(work: () => Value): Value => this.currentRun.run(run, work);
      return await enter(() => run.run(binding, enter));
    } finally {
      // An enabled `AsyncLocalStorage` slows down every promise of the app.
      if (--this.running === 0) this.currentRun.disable();
    }
  }

  private async settle(task: Task, ending: Ending, run?: JobRun): Promise<JobEnd> {
    const { store } = this;
    // Nobody can read or cancel an expired task, so there is nothing to store. Only its event is left to emit.
    if (timeLeftOf(task) <= 0) {
      if (!run?.wasEndedElsewhere) store.report(task, ending, run?.caller);
      return 'done';
    }
    await this.retrying(store.outcomeWriter(task, ending, run?.caller)).catch((error: unknown) => {
      if (faultOf(error) !== 'full') throw error;
      this.runtime.log.warn(`The task queue has no room for the result of ${quote(task.tool)}.`);
      return this.retrying(store.outcomeWriter(task, ENDINGS.noRoom(task), run?.caller));
    });
    return 'done';
  }

  /** Tries again until the queue is back, or the worker has closed. */
  private async retrying<Value>(step: () => Promise<Value>): Promise<Value> {
    for (; ; await sleep(RETRY_MS)) {
      try {
        return await step();
      } catch (error) {
        const fault = faultOf(error);
        if (!fault || fault === 'full' || this.state === 'closed') throw error;
      }
    }
  }

  /** Raises the concurrency while a job waits for an answer. Otherwise a few users who do not answer could block all jobs. */
  private readonly whileAsking: WhileAsking = async (wait) => {
    const place = new Share(this.asking);
    if (!place.tryResize(1))
      throw new ToolError(
        `The job has to ask the user, and the server has reached its limit of ${this.asking.limit} open questions.`,
      );
    this.store.queue.setConcurrency(this.concurrency + this.asking.used);
    try {
      return await wait();
    } finally {
      place.resize(0);
      this.store.queue.setConcurrency(this.concurrency + this.asking.used);
    }
  };
}

/** A job's progress and questions are stored at most this often. */
const NOTE_EVERY_MS = 100;
const MAX_MESSAGE_LENGTH = 1000;

/** Runs a wait for the user's answer, during which another job may run in this one's slot. */
type WhileAsking = <Answer>(wait: () => Promise<Answer>) => Promise<Answer>;

/** One run of a task's tool. It writes the progress and the questions to the store, and reads the answers from it. */
class JobRun {
  readonly caller: Caller;
  isOver = false;
  /** The task got its outcome from somebody else while the job ran, as when it is cancelled. */
  wasEndedElsewhere = false;
  private call?: CallHandle;
  private readonly watch: TaskWatch;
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
    private readonly whileAsking: WhileAsking,
    /** True from the start if an earlier run has left notes, which have to be overwritten. */
    private hasUnsavedNotes: boolean,
  ) {
    this.caller = store.callerOf(task);
    this.watch = store.watch(task.id);
  }

  /** Rejects with a `ToolError`. `enter` runs work in this job's async context, from any other. */
  async run(binding: ToolBinding, enter: (work: () => void) => void): Promise<ToolResult> {
    const { task } = this;
    const leftMs = Math.max(timeLeftOf(task), 1);
    void this.syncWithStore();
    try {
      return await performAdmitted(binding, task.args, {
        ...this.caller,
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
      this.watch.stop();
    }
  }

  private notesChanged(): void {
    if (!this.hasUnsavedNotes) this.watch.wake();
    this.hasUnsavedNotes = true;
  }

  private async ask(
    question: Question,
    signal: AbortSignal,
    { operation }: ToolBinding,
  ): Promise<ElicitResult> {
    const { whyNoQuestions } = this.task;
    if (whyNoQuestions)
      throw new ToolError(`${operation.displayName} has to ask the user, ${whyNoQuestions}`);
    // The key comes from the question's content, so a job that runs again reuses an answer only for the same question.
    const text = digest(JSON.stringify(question));
    const times = this.timesAsked.get(text) ?? 0;
    this.timesAsked.set(text, times + 1);
    const key = `${text}.${times}`;
    let unwatch = ignore;
    try {
      return await this.whileAsking(
        () =>
          new Promise<ElicitResult>((answer, reject) => {
            this.openQuestions.set(key, { question, answer });
            this.notesChanged();
            unwatch = watchSignal(signal, () => reject(signal.reason as Error));
          }),
      );
    } finally {
      unwatch();
      this.openQuestions.delete(key);
      this.notesChanged();
    }
  }

  /** Runs beside the job. If the queue is down, the job goes on, and the next round repeats the failed write or read. */
  private async syncWithStore(): Promise<void> {
    for (;;) {
      await this.watch.next(this.hasUnsavedNotes ? NOTE_EVERY_MS : undefined);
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
