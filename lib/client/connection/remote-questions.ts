import { type ElicitResult, type InputRequiredResult, isSpecType } from '@modelcontextprotocol/client';
import { ask, type Question } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ElicitHandler } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject } from '../../support/json.js';

/** No person answers this many. A handler that answers by itself would otherwise be asked without end. */
const MAX_QUESTIONS = 1000;
const questionCounts = new WeakMap<Call, number>();

/** Puts a server's question to the caller, or else to the entry's handler. */
export async function answerFor(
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

/**
 * Answers the questions of an `input_required` result (protocol 2026-07-28). Resolves to the parameters to add
 * when the call is sent again.
 */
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
  return {
    ...(answers.length > 0 && { inputResponses: Object.fromEntries(answers) }),
    ...(requestState !== undefined && { requestState }),
  };
}
