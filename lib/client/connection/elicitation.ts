import {
  type ElicitResult,
  type InputRequiredResult,
  isSpecType,
  type RequestId,
} from '@modelcontextprotocol/client';
import { ask, type Question } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ElicitHandler } from '../../call/call.types.js';
import { explainFailure } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import type { PendingCalls } from './pending-calls.js';

export const RELATED_TASK = 'io.modelcontextprotocol/related-task';

/** The most elicitations in one call. A handler that answers automatically could otherwise be asked without end. */
const MAX_QUESTIONS = 1000;
const questionCounts = new WeakMap<Call, number>();

/** Passes a server's elicitation to the caller's `onElicit`, or else to the entry's. Fills in the form's defaults. */
async function answerFor(
  call: Call,
  { message, requestedSchema }: Question,
  fallback?: ElicitHandler,
): Promise<ElicitResult> {
  const count = (questionCounts.get(call) ?? 0) + 1;
  if (count > MAX_QUESTIONS)
    throw new ToolError(`${call.operation.displayName} was still asking after ${MAX_QUESTIONS} questions.`);
  questionCounts.set(call, count);
  const answer = await ask(call, { message, requestedSchema }, call.options.onElicit ?? fallback);
  if (answer.action !== 'accept') return answer;
  const defaults = Object.entries(requestedSchema.properties).flatMap(([name, field]) =>
    field.default === undefined ? [] : [[name, field.default] as const],
  );
  return { ...answer, content: { ...Object.fromEntries(defaults), ...answer.content } };
}

/** Answers the elicitations of an `input_required` result. Resolves to the parameters to send the call again with. */
export async function answerRound(
  call: Call,
  { inputRequests = {}, requestState }: InputRequiredResult,
  fallback?: ElicitHandler,
): Promise<object> {
  const answers: [string, ElicitResult][] = [];
  for (const [key, request] of Object.entries<unknown>(inputRequests)) {
    const question =
      isObject(request) && request.method === 'elicitation/create' ? request.params : undefined;
    if (!isSpecType.ElicitRequestFormParams(question)) {
      throw new ToolError(
        `${call.operation.displayName} asked for something other than a form, which is not supported.`,
      );
    }
    answers.push([key, await answerFor(call, question as Question, fallback)]);
  }
  const inputResponses = answers.length > 0 ? Object.fromEntries(answers) : undefined;
  return withoutUndefined({ inputResponses, requestState });
}

/** Handles `elicitation/create`, which a server of the 2025 revisions sends in the middle of a call. */
export class ElicitationRouter {
  private hasWarned = false;

  /** `onElicit` is the entry's, for a caller that has none and for a question that belongs to no call. */
  constructor(
    private readonly pendingCalls: PendingCalls,
    private readonly log: Log,
    private readonly onElicit?: ElicitHandler,
  ) {}

  async answer(question: Question, id: RequestId, signal: AbortSignal): Promise<ElicitResult> {
    const { onElicit } = this;
    const task = (question as { _meta?: JsonObject })._meta?.[RELATED_TASK];
    const pending = this.pendingCalls.callForElicitation(id, isObject(task) ? task.taskId : undefined);
    const call = pending?.call;
    if (pending) pending.hasBegun = true;
    signal.addEventListener('abort', () => this.pendingCalls.byElicitation.delete(id));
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
