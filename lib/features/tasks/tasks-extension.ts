import {
  type ElicitResult,
  INTERNAL_ERROR,
  INVALID_PARAMS,
  isSpecType,
  ProtocolError,
} from '@modelcontextprotocol/server';
import { TasksExtension, type TaskStore } from '@modelcontextprotocol/server/ext/tasks';
import type { Caller } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { logFailure } from '../../support/log.js';
import { errorResult } from '../../tool/content-blocks.js';
import type { AppTasks } from './app-tasks.js';
import { TaskAccess } from './task-access.js';
import { errorOf, summaryOf, type Task, type TaskState } from './task.js';

type Details = NonNullable<Awaited<ReturnType<TaskStore['get']>>>;

/**
 * Answers `tasks/get`, `tasks/update` and `tasks/cancel` for one connection. The SDK's idea of who is asking is not
 * used, since it takes all users of an OAuth client for one.
 */
export function tasksExtension(tasks: AppTasks, caller: () => Caller): TasksExtension {
  const desk = new TaskAccess(tasks);
  const withTask = async <Result>(
    id: string,
    work: (task: Task) => Promise<Result>,
  ): Promise<Result | undefined> => {
    try {
      const task = await desk.find(id, caller());
      return task && (await work(task));
    } catch (error) {
      if (error instanceof ProtocolError) throw error;
      if (error instanceof ToolError) throw new ProtocolError(INTERNAL_ERROR, error.message);
      const reference = logFailure(tasks.policy.runtime.log, 'A request for a task failed', error);
      throw new ProtocolError(INTERNAL_ERROR, `The request failed. Reference: ${reference}`);
    }
  };

  const answer = async (task: Task, responses: Record<string, unknown>): Promise<true> => {
    const { questions = {} } = (await desk.stateOf(task)) ?? {};
    const answers = Object.entries(responses).filter(([key]) => Object.hasOwn(questions, key));
    const invalid = answers.find(([, response]) => !isSpecType.ElicitResult(response));
    if (invalid)
      throw new ProtocolError(INVALID_PARAMS, `inputResponses["${invalid[0]}"] is no answer to a form.`);
    if (answers.length > 0) await desk.admit(task, caller());
    for (const [key, response] of answers) await desk.answer(task, key, response as ElicitResult);
    return true;
  };

  return new TasksExtension({
    create: () => Promise.reject(new Error('Tasks are created in the call chain.')),
    get: (id) =>
      withTask(id, async (task) => {
        const state = await desk.stateOf(task);
        return state && detailsOf(task, state);
      }),
    update: async (id, responses) => (await withTask(id, (task) => answer(task, responses))) ?? false,
    cancel: async (id) => (await withTask(id, (task) => desk.cancel(task).then(() => true))) ?? false,
  });
}

function detailsOf(task: Task, state: TaskState): Details {
  const { outcome, questions } = state;
  const summary = summaryOf(task, state);
  if (summary.status === 'input_required') {
    const requests = Object.entries(questions).map(([key, question]) => [
      key,
      { method: 'elicitation/create', params: { mode: 'form', ...question } },
    ]);
    return { ...summary, status: 'input_required', inputRequests: Object.fromEntries(requests) };
  }
  if (outcome?.status === 'failed')
    return { ...summary, status: 'failed', error: { code: INTERNAL_ERROR, message: outcome.error.message } };
  if (outcome?.status !== 'completed') return { ...summary, status: outcome?.status ?? 'working' };
  const result = outcome.error ? errorResult(errorOf(outcome.error)) : outcome.result;
  return { ...summary, status: 'completed', result: { ...result } };
}
