import { isObject, type JsonObject } from '../../support/json.js';

export const RELATED_TASK = 'io.modelcontextprotocol/related-task';

/** A task of a remote server, in the form of either era. */
export interface RemoteTask {
  readonly taskId: string;
  readonly status: string;
  readonly statusMessage?: string;
  readonly pollMs?: number;
  /** These three are only in the form of 2026. In that of 2025, `tasks/result` gives the questions and the outcome. */
  readonly inputRequests?: JsonObject;
  readonly result?: unknown;
  readonly errorMessage?: string;
}

/** The task that a call was answered with, if it was one. `is2025` tells its form. */
export function taskIn(answer: unknown): { task: RemoteTask; is2025: boolean } | undefined {
  if (!isObject(answer)) return undefined;
  const is2025 = answer.resultType !== 'task';
  const hasContent = Array.isArray(answer.content) ? answer.content.length > 0 : 'content' in answer;
  const task = readTask(is2025 ? !hasContent && answer.task : answer);
  return task && { task, is2025 };
}

export function readTask(given: unknown): RemoteTask | undefined {
  if (!isObject(given) || typeof given.taskId !== 'string' || typeof given.status !== 'string')
    return undefined;
  const {
    taskId,
    status,
    statusMessage,
    pollIntervalMs = given.pollInterval,
    inputRequests,
    result,
    error,
  } = given;
  return {
    taskId,
    status,
    statusMessage: typeof statusMessage === 'string' ? statusMessage : undefined,
    pollMs: typeof pollIntervalMs === 'number' ? pollIntervalMs : undefined,
    inputRequests: isObject(inputRequests) ? inputRequests : undefined,
    result,
    errorMessage: isObject(error) && typeof error.message === 'string' ? error.message : undefined,
  };
}

/** Whether a listed tool of the 2025 revisions refuses a call that does not ask for a task. */
export function needsTask({ execution }: JsonObject): boolean {
  return isObject(execution) && execution.taskSupport === 'required';
}

/** The task that a server's question is about, if it says so. */
export function relatedTaskOf(params: object): unknown {
  const related = (params as { _meta?: JsonObject })._meta?.[RELATED_TASK];
  return isObject(related) ? related.taskId : undefined;
}
