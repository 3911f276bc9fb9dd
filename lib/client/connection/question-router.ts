import type { ElicitResult, RequestId } from '@modelcontextprotocol/client';
import type { Question } from '../../call/call-context.js';
import type { ElicitHandler } from '../../call/call.types.js';
import { explainFailure } from '../../call/failure.js';
import type { Log } from '../../support/log.js';
import { relatedTaskOf } from '../remote-tasks/remote-task.js';
import type { PendingCalls } from '../transports/pending-calls.js';
import { answerFor } from './remote-questions.js';

/** Handles `elicitation/create`, which a server of the 2025 revisions sends in the middle of a call. */
export class QuestionRouter {
  private hasWarned = false;

  /** `onElicit` is the entry's, for a caller that has none and for a question that belongs to no call. */
  constructor(
    private readonly pendingCalls: PendingCalls,
    private readonly log: Log,
    private readonly onElicit?: ElicitHandler,
  ) {}

  async answer(question: Question, id: RequestId, signal: AbortSignal): Promise<ElicitResult> {
    const { onElicit } = this;
    const pending = this.pendingCalls.callForQuestion(id, relatedTaskOf(question));
    const call = pending?.call;
    if (pending) pending.hasBegun = true;
    signal.addEventListener('abort', () => this.pendingCalls.forgetQuestion(id));
    try {
      if (!call && onElicit) return await onElicit(question, { signal });
      if (call) {
        return await new Promise((resolve, reject) => {
          call.onAbort(reject);
          pending.scope.runInAsyncScope(() => answerFor(call, question, onElicit)).then(resolve, reject);
        });
      }
      if (!this.hasWarned)
        this.log.warn(
          'It asked a question that names no call, and it is not clear whose it is. Give its entry an onElicit.',
        );
      this.hasWarned = true;
    } catch (error) {
      if (call && !call.failure) call.abort(explainFailure(error, call));
    }
    // A fixed message, since the app's own error may hold details that the server must not see.
    throw new Error('The user could not be asked.');
  }
}
