import type { ElicitResult } from '@modelcontextprotocol/server';
import { refusalBy } from '../call/call-chain.js';
import type { Call, InternalCallOptions } from '../call/call.js';
import type { ToolResult } from '../call/call.types.js';
import { scopeRefusal } from '../call/steps.js';
import { ToolError } from '../call/tool.error.js';
import { digest } from '../support/text.js';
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
export class TaskDesk {
  constructor(private readonly tasks: AppTasks) {}

  /** `undefined` unless the task exists and is the caller's own. */
  async find(
    id: string,
    { request, auth, skipGuards, mcpRequest }: InternalCallOptions,
  ): Promise<Task | undefined> {
    const { tasks } = this;
    await tasks.open();
    const task = await tasks.store.find(id).catch(explainFault);
    if (!task) return undefined;
    const caller = { request, auth, skipGuards };
    const binding = tasks.bindingOf(task.tool);
    const isOwner = (): boolean => digest(tasks.policy.identify(caller)) === task.owner;
    if (binding && scopeRefusal(binding.operation, caller)) return undefined;
    if (isOwner()) return task;

    // It may be the tool's own guards that name the user. They are asked only now, so that polls use up no quota.
    const arrival = mcpRequest && { via: mcpRequest.via, client: mcpRequest.client, mcp: mcpRequest.mcp };
    const refusal =
      binding && (await refusalBy(binding.access, binding, task.args, { ...caller, mcpRequest: arrival }));
    // A rate limit or a fault says nothing about whose task it is, and "not found" would make a model start another.
    if (refusal && refusal.code !== 'FORBIDDEN') throw refusal;
    return !refusal && isOwner() ? task : undefined;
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
}

function explainFault(cause: unknown): never {
  const fault = faultOf(cause);
  if (!fault) throw cause;
  const message = `The task queue is ${fault === 'full' ? 'full' : 'away'}. The task is not lost, so send this request again shortly.`;
  throw new ToolError(message, { code: 'UNAVAILABLE', cause });
}
