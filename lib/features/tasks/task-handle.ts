import type { Task, TaskState } from './task.js';

/** A task as the MCP tasks extension describes it. */
export interface TaskSummary {
  readonly taskId: string;
  readonly status: 'working' | 'input_required' | 'completed' | 'failed' | 'cancelled';
  readonly statusMessage?: string;
  readonly createdAt: string;
  readonly lastUpdatedAt: string;
  readonly ttlMs: number;
  readonly pollIntervalMs: number;
}

/** What a call for an MCP client gives in place of a result that is not there yet. It is plain data, for the bus. */
export interface TaskHandle extends TaskSummary {
  readonly resultType: 'task';
}

const SHORTEST_POLL_MS = 250;
const LONGEST_POLL_MS = 5000;

export function summaryOf({ id, createdAt, ttlMs }: Task, state?: TaskState): TaskSummary {
  const { outcome, questions = {}, updatedAt = createdAt } = state ?? {};
  const statusMessage = state && messageOf(state);
  const created = new Date(createdAt).toISOString();
  return {
    taskId: id,
    status: outcome?.status ?? (Object.keys(questions).length > 0 ? 'input_required' : 'working'),
    ...(statusMessage && { statusMessage }),
    createdAt: created,
    lastUpdatedAt: updatedAt === createdAt ? created : new Date(updatedAt).toISOString(),
    ttlMs,
    // A job that has taken long will probably take longer still.
    pollIntervalMs: Math.round(
      Math.min(SHORTEST_POLL_MS + Math.abs(Date.now() - createdAt) / 20, LONGEST_POLL_MS),
    ),
  };
}

export function handleOf(task: Task, state?: TaskState): TaskHandle {
  return { resultType: 'task', ...summaryOf(task, state) };
}

export function isTaskHandle(outcome: object): outcome is TaskHandle {
  return 'resultType' in outcome && outcome.resultType === 'task';
}

function messageOf({ outcome, progress }: TaskState): string | undefined {
  if (outcome) return outcome.status === 'failed' ? outcome.error.message : undefined;
  return progress && (progress.message || [progress.progress, progress.total ?? []].flat().join(' of '));
}
