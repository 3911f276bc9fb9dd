import type { ElicitResult } from '@modelcontextprotocol/server';
import { checkAccess, type Verdict } from '../../call/call-chain.js';
import type { InternalCallOptions } from '../../call/call-options.js';
import type { Call } from '../../call/call.js';
import type { Caller, ToolResult } from '../../call/call.types.js';
import { callerIn } from '../../call/caller.js';
import { scopeRefusal } from '../../call/steps.js';
import { ToolError } from '../../call/tool.error.js';
import type { AppTasks } from './app-tasks.js';
import { followTask } from './follow-task.js';
import { ENDINGS } from './task-endings.js';
import type { TaskHandle } from './task-handle.js';
import { faultOf } from './task-queue.js';
import type { Task, TaskState } from './task.js';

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
