import type { ContentBlock } from '@modelcontextprotocol/server';
import type { Question } from '../../call/call-context.js';
import type { ToolProgress, ToolResult } from '../../call/call.types.js';
import type { Arrival } from '../../call/runtime.js';
import { ToolError, type ToolErrorCode } from '../../call/tool.error.js';
import type { KeptCaller } from './kept-caller.js';

// `TaskRecord`, `TaskNotes` and `StoredOutcome` are stored, in the format whose version is in `seal.ts`.

/** What was asked for, and by whom. It never changes. */
export interface TaskRecord extends Arrival {
  readonly tool: string;
  readonly args: unknown;
  /** The digest of the caller's identity. */
  readonly owner: string;
  readonly caller: KeptCaller;
  /** Why the caller cannot be asked a question, if it cannot. */
  readonly whyNoQuestions?: string;
  readonly createdAt: number;
  readonly ttlMs: number;
}

export interface Task extends TaskRecord {
  readonly id: string;
}

/** What the worker has last said of a running job. */
export interface TaskNotes {
  readonly at: number;
  readonly progress?: ToolProgress;
  /** By key. One that has an answer may still be here. */
  readonly questions?: Record<string, Question>;
}

export type StoredOutcome = { readonly at: number } & (
  | { readonly status: 'completed'; readonly result: ToolResult; readonly error?: undefined }
  | { readonly status: EndStatus; readonly error: StoredError }
);

export interface StoredError {
  readonly code: ToolErrorCode;
  readonly message: string;
  readonly content?: ContentBlock[];
  readonly signInUrl?: string;
}

/** An error that the tool meant for its caller leaves a task `completed`. */
export type EndStatus = 'completed' | 'failed' | 'cancelled';

/** How a task has ended. */
export type Ending =
  | { readonly result: ToolResult; readonly error?: undefined }
  | { readonly status: EndStatus; readonly error: ToolError };

/** Where a task stands. */
export interface TaskState {
  readonly updatedAt: number;
  readonly progress?: ToolProgress;
  /** Those without an answer. */
  readonly questions: Record<string, Question>;
  readonly outcome?: StoredOutcome;
}

export function timeLeftOf({ createdAt, ttlMs }: Task): number {
  return createdAt + ttlMs - Date.now();
}

export function storedOutcome(ending: Ending): StoredOutcome {
  const at = Date.now();
  if (!ending.error) return { at, status: 'completed', result: ending.result };
  const { code, message, content, signInUrl } = ending.error;
  return { at, status: ending.status, error: { code, message, content, signInUrl } };
}

export function errorOf({ message, ...options }: StoredError): ToolError {
  return new ToolError(message, options);
}
