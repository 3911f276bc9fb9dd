import { type ElicitResult, inputRequired, isSpecType } from '@modelcontextprotocol/server';
import { describeIssues } from '../schema/schema-issues.js';
import { inputSchemaOf } from '../schema/schema.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import type { Call } from './call.js';
import type { Elicited, ElicitHandler } from './call.types.js';
import { ToolError } from './tool.error.js';

export type Question = Parameters<ElicitHandler>[0];

export const NOBODY_TO_ASK = 'but nobody can be asked. Pass onElicit with the call.';

/** Puts a question to whoever answers for the caller. */
export async function ask(
  call: Call,
  question: Question,
  handler = call.options.onElicit,
): Promise<ElicitResult> {
  const { displayName } = call.operation;
  if (!handler) throw new ToolError(`${displayName} has to ask the user, ${NOBODY_TO_ASK}`);
  const answer = await call.whilePaused(
    () =>
      new Promise<unknown>((resolve, reject) => {
        call.onAbort(reject);
        Promise.resolve(handler(question, { signal: call.signal })).then(resolve, reject);
      }),
  );
  await checkAfterWait(call);
  if (isSpecType.ElicitResult(answer)) return answer as ElicitResult;
  throw invalidAnswer(call, 'its action must be "accept", "decline" or "cancel", and its content flat');
}

/** The caller may have lost access while the user thought. The call then ends, whatever its tool would catch. */
async function checkAfterWait(call: Call): Promise<void> {
  // A guard that asks has not given its verdict yet.
  if (!call.admittedAs || call.options.origin?.checksAnswers) return;
  const refusal = await call.checkAgain?.();
  if (refusal) call.abort(refusal);
  call.throwIfAborted();
}

export async function confirm(call: Call, message: string): Promise<boolean> {
  const { action } = await ask(call, { message, requestedSchema: { type: 'object', properties: {} } });
  return action === 'accept';
}

export async function elicit<Source extends ToolSchema>(
  call: Call,
  message: string,
  source: Source,
): Promise<Elicited<InferSchema<Source>>> {
  const schema = inputSchemaOf(source);
  const { properties = {}, required } = schema.json;
  const requestedSchema = { type: 'object', properties, ...(required ? { required } : {}) };
  const form = inputRequired.elicit({ message, requestedSchema } as Question).params;
  if (!isSpecType.ElicitRequestFormParams(form)) {
    throw new TypeError(
      'context.elicit takes an object schema whose fields are strings, numbers, booleans or enums.',
    );
  }

  const { action, content = {} } = await ask(call, {
    message,
    requestedSchema: form.requestedSchema,
  } as Question);
  if (action !== 'accept') return { action };
  const parsed = await schema.parse(content);
  if (parsed.issues) throw invalidAnswer(call, describeIssues(parsed.issues));
  return { action, content: parsed.value as InferSchema<Source> };
}

function invalidAnswer(call: Call, reason: string): ToolError {
  return new ToolError(`${call.operation.displayName} got an invalid answer: ${reason}`, {
    code: 'INVALID_ARGUMENTS',
  });
}
