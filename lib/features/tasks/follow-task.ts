import type { ElicitResult } from '@modelcontextprotocol/server';
import { ask, type Question } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ToolResult } from '../../call/call.types.js';
import { ignore } from '../../support/waiting.js';
import { ENDINGS } from './task-endings.js';
import { handleOf, type TaskHandle } from './task-handle.js';
import type { TaskStore } from './task-store.js';
import { errorOf, type Task, type TaskState, timeLeftOf } from './task.js';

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
