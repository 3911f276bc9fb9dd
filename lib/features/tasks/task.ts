import type { Question } from '../../call/call-context.js';
import type { ToolProgress, ToolResult } from '../../call/call.types.js';
import type { Arrival } from '../../call/call-events.js';
import {
  adviceOf,
  detailsOf,
  type ErrorAdvice,
  type ErrorDetails,
  ToolError,
  type ToolErrorCode,
} from '../../call/tool.error.js';
import { toolDisplayName } from '../../tool/tool-callback.js';
import type { KeptCaller } from './kept-caller.js';

// `TaskRecord`, `TaskNotes` and `StoredOutcome` are stored, in the format whose version is in `seal.ts`.

/** The call that a task was queued for. It never changes. */
export interface TaskRecord extends Arrival {
  readonly tool: string;
  /** A task that was read in order to answer for it may lack them. `TaskStore.withArguments` gives them. */
  readonly args?: unknown;
  /** The digest of the caller's identity. */
  readonly owner: string;
  readonly caller: KeptCaller;
  /** Why the caller cannot be asked a question, if it cannot. */
  readonly whyNoQuestions?: string;
  /** Set if a bridge has made the call, so that its result leaves the app although `via` is `'process'`. */
  readonly isForModel?: true;
  /** Set if the user has said yes to the tool's `confirm`. */
  readonly confirmed?: boolean;
  /** The caller's OpenTelemetry context, as the app's propagator writes it. */
  readonly trace?: Record<string, string>;
  readonly createdAt: number;
  readonly ttlMs: number;
  /** The run of Redis that the task was added to. A task of version 0.2.0 has none. */
  readonly storeRun?: string;
}

export interface Task extends TaskRecord {
  readonly id: string;
}

/** The latest progress and questions of a running job, as its worker has stored them. */
export interface TaskNotes {
  readonly at: number;
  readonly progress?: ToolProgress;
  /** By key. A question that has just been answered may still be listed. */
  readonly questions?: Record<string, Question>;
}

export type StoredOutcome = { readonly at: number } & (
  | { readonly status: 'completed'; readonly result: ToolResult; readonly error?: undefined }
  | { readonly status: EndStatus; readonly error: StoredError }
);

interface StoredError extends ErrorAdvice, ErrorDetails {
  readonly message: string;
}

/** A task whose tool gave an error result is `completed`. It is `failed` only after an internal error. */
type EndStatus = 'completed' | 'failed' | 'cancelled';

/** How a task has ended. */
export type Ending =
  | { readonly result: ToolResult; readonly error?: undefined }
  | { readonly status: EndStatus; readonly error: ToolError };

/** What a task's notes, answers and outcome say at present. */
export interface TaskState {
  readonly updatedAt: number;
  readonly progress?: ToolProgress;
  /** The questions that still wait for an answer. */
  readonly questions: Record<string, Question>;
  readonly outcome?: StoredOutcome;
}

export function timeLeftOf({ createdAt, ttlMs }: Task): number {
  return createdAt + ttlMs - Date.now();
}

export function storedOutcome(ending: Ending): StoredOutcome {
  const at = Date.now();
  if (!ending.error) return { at, status: 'completed', result: ending.result };
  const { status, error } = ending;
  return { at, status, error: { message: error.message, ...adviceOf(error), ...detailsOf(error) } };
}

export function errorOf({ message, ...options }: StoredError): ToolError {
  return new ToolError(message, options);
}

type Failure = Extract<Ending, { error: ToolError }>;

function ending(status: EndStatus, code: ToolErrorCode, text: string): (task: Task) => Failure {
  return ({ tool }) => ({ status, error: new ToolError(`${toolDisplayName(tool)} ${text}`, { code }) });
}

/** The ways in which a task can end without a result or an error from its tool. */
export const ENDINGS = {
  cancelled: ending('cancelled', 'ABORTED', 'was cancelled.'),
  expired: ending('failed', 'TIMEOUT', 'did not finish before its task expired.'),
  interrupted: ending(
    'failed',
    'CONNECTION_LOST',
    'was interrupted, because its worker stopped. It may have run, in whole or in part, and was not run again.',
  ),
  unreadable: ending(
    'failed',
    'CONNECTION_LOST',
    'has ended, but this replica cannot decrypt its result. It may have succeeded, so check before you call it again.',
  ),
  forgotten: ending(
    'failed',
    'CONNECTION_LOST',
    'was queued before Redis restarted without its append-only file. It may have run, and was not run again.',
  ),
  lost: ending('failed', 'CONNECTION_LOST', 'is no longer in the task queue. It may have run.'),
  notStarted: ending('failed', 'UNAVAILABLE', 'did not run, because the server shut down.'),
  revoked: ending('failed', 'FORBIDDEN', 'was not started, because its user is no longer signed in.'),
  accessEnded: ending(
    'failed',
    'FORBIDDEN',
    "was stopped, because its user's access has ended. It may have run in part.",
  ),
  unknownTool: ending('failed', 'TOOL_NOT_FOUND', 'was not started, because no worker has it.'),
  noRoom: ending(
    'completed',
    'RESULT_TOO_LARGE',
    'has run, but its result is larger than the task queue can hold.',
  ),
};

/** A task as the MCP tasks extension describes it. */
interface TaskSummary {
  readonly taskId: string;
  readonly status: 'working' | 'input_required' | 'completed' | 'failed' | 'cancelled';
  readonly statusMessage?: string;
  readonly createdAt: string;
  readonly lastUpdatedAt: string;
  readonly ttlMs: number;
  readonly pollIntervalMs: number;
}

/** What an MCP client's call gives while its task still runs. It is plain data, so that it can cross the bus. */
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

function messageOf({ outcome, progress }: TaskState): string | undefined {
  if (outcome) return outcome.status === 'failed' ? outcome.error.message : undefined;
  return progress && (progress.message || [progress.progress, progress.total ?? []].flat().join(' of '));
}
