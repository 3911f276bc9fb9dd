import type { ElicitResult } from '@modelcontextprotocol/server';
import { checkAccess, type Verdict } from '../../call/call-chain.js';
import { ask, type Question } from '../../call/call-context.js';
import type { InternalCallOptions } from '../../call/call-options.js';
import type { Call } from '../../call/call.js';
import type { Caller, ToolResult } from '../../call/call.types.js';
import { callerIn } from '../../call/caller.js';
import { scopeRefusal } from '../../call/steps.js';
import { ToolError } from '../../call/tool.error.js';
import { ignore } from '../../support/waiting.js';
import type { AppTasks } from './app-tasks.js';
import { faultOf } from './task-queue.js';
import type { TaskStore } from './task-store.js';
import {
  ENDINGS,
  errorOf,
  handleOf,
  type Task,
  type TaskHandle,
  type TaskState,
  timeLeftOf,
} from './task.js';

export function taskNotFound(): ToolError {
  return new ToolError('Task not found. It may have expired, or belong to another user.', {
    code: 'INVALID_ARGUMENTS',
  });
}

/** What a caller can do with a task whose id it has. Each method rejects with a `ToolError` while the queue is away. */
export class TaskAccess {
  constructor(private readonly tasks: AppTasks) {}

  /** `undefined` unless the task exists and is the caller's own. */
  async find(id: string, options: InternalCallOptions): Promise<Task | undefined> {
    const { tasks } = this;
    await tasks.open();
    const task = await tasks.store.find(id).catch(explainFault);
    if (!task) return undefined;
    const binding = tasks.bindingOf(task.tool);
    const owns = (caller: Caller): boolean => tasks.policy.runtime.identities.of(caller).owner === task.owner;
    if (binding && scopeRefusal(binding.operation, options)) return undefined;
    if (owns(callerIn(options))) return task;

    // It may be the tool's own guards that name the user.
    const { refusal, caller } = await this.check(task, options);
    // A rate limit or a fault says nothing about whose task it is, and "not found" would make a model start another.
    if (refusal && refusal.code !== 'FORBIDDEN') throw refusal;
    return !refusal && owns(caller) ? task : undefined;
  }

  /** Rejects unless the caller could still call the task's tool. It comes before an answer is taken. */
  async admit(task: Task, options: InternalCallOptions): Promise<void> {
    const { refusal } = await this.check(task, options);
    if (refusal) throw refusal;
  }

  async stateOf(task: Task): Promise<TaskState | undefined> {
    const { store } = this.tasks;
    const state = await store.stateOf(task).catch(explainFault);
    if (state?.outcome) store.queue.noteFetched?.(task.id);
    return state;
  }

  /** Gives the task's outcome as the call's own, or after `tasks.waitMs` its handle. */
  follow(call: Call, task: Task): Promise<ToolResult | TaskHandle> {
    const { tasks } = this;
    return followTask(call, task, tasks.store, {
      waitMs: tasks.settings.waitMs,
      isOver: () => tasks.isLeavingTasksToOthers,
      onOutcome: () => tasks.store.queue.noteFetched?.(task.id),
    });
  }

  async answer(task: Task, key: string, answer: ElicitResult): Promise<void> {
    await this.tasks.store.answer(task.id, key, answer).catch(explainFault);
  }

  /** It changes nothing if the task has ended. */
  async cancel(task: Task): Promise<void> {
    await this.tasks.store.settlement(task, ENDINGS.cancelled(task))().catch(explainFault);
  }

  private async check(task: Task, options: InternalCallOptions): Promise<Verdict> {
    const binding = this.tasks.bindingOf(task.tool);
    return binding
      ? checkAccess(binding, task.args, { ...options, isForClient: true })
      : { caller: callerIn(options) };
  }
}

function explainFault(cause: unknown): never {
  const fault = faultOf(cause);
  if (!fault) throw cause;
  const message = `The task queue is ${fault === 'full' ? 'full' : 'away'}. The task is not lost, so send this request again shortly.`;
  throw new ToolError(message, { code: 'UNAVAILABLE', cause });
}

export interface Patience {
  /** After this, the call gets the task's handle. The time that the user takes to answer does not count. */
  readonly waitMs: number;
  /** Whether to give the handle now, however much of the time is left. */
  isOver(): boolean;
  /** The task has been queued this moment, so there is nothing to read yet. */
  readonly isNew?: boolean;
  onOutcome(): void;
}

/**
 * Waits for a task on behalf of a call, which gets its progress and its questions. It resolves or rejects as the
 * tool did, and waits through an outage of the queue.
 */
export async function followTask(
  call: Call,
  task: Task,
  store: TaskStore,
  patience: Patience,
): Promise<ToolResult | TaskHandle> {
  const watch = store.watchers.watch(task.id);
  call.onAbort(() => watch.stop());
  let deadline = performance.now() + patience.waitMs;
  let state: TaskState | undefined = { updatedAt: task.createdAt, questions: {} };
  let reported = '';
  /** An answer that could not be stored is kept, so that the user is asked once. */
  const answers = new Map<string, ElicitResult>();
  try {
    for (let isStale = !patience.isNew; ; isStale = true) {
      if (isStale) state = await store.stateOf(task).catch(() => state);
      call.throwIfAborted();
      if (state?.progress && JSON.stringify(state.progress) !== reported) {
        reported = JSON.stringify(state.progress);
        call.progress(state.progress);
      }
      if (state?.outcome) {
        patience.onOutcome();
        if (state.outcome.error) throw errorOf(state.outcome.error);
        return state.outcome.result;
      }
      if (timeLeftOf(task) <= 0) throw ENDINGS.expired(task).error;
      if (!state) throw ENDINGS.lost(task).error;

      for (const [key, question] of Object.entries(state.questions)) {
        if (!answers.has(key)) {
          const askedAt = performance.now();
          answers.set(key, await ask(call, ofTask(question, task, key)));
          deadline += performance.now() - askedAt;
        }
        await store.answer(task.id, key, answers.get(key) as ElicitResult).catch(ignore);
        state = { ...state, questions: {} };
      }
      const leftMs = deadline - performance.now();
      if (leftMs <= 0 || patience.isOver()) return handleOf(task, state);
      await watch.next(Math.min(leftMs, timeLeftOf(task)));
    }
  } finally {
    watch.stop();
  }
}

/** A call that starts again knows its answers by their questions, so two that read alike must still differ. */
function ofTask(question: Question, { id }: Task, key: string): Question {
  return { ...question, _meta: { 'nestjs-mcp-tools/task-question': `${id}/${key}` } } as Question;
}
