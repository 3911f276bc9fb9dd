import { type ElicitResult, inputRequired, isSpecType } from '@modelcontextprotocol/server';
import { inexactNumberIn } from '../schema/exact-numbers.js';
import { describeIssues } from '../schema/issues.js';
import { inputSchemaOf } from '../schema/schema.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import { holdsScalar, isBigInt, toJson } from '../support/json.js';
import { credentialOf, hidden } from './app-credential.js';
import { goesToModel, type InternalCallOptions } from './call-options.js';
import type { Call } from './call.js';
import type { Elicited, ElicitHandler, ToolContext, ToolProgress } from './call.types.js';
import { FOR_CALLER } from './caller.js';
import { CALL_DEPTH } from './nesting.js';
import { ToolError } from './tool.error.js';

const CONTEXT = Symbol.for('nestjs-mcp-tools.call-context');
/** The key under which a context shows its call's `isCounted`, for the rate limit. */
export const IS_COUNTED = Symbol.for('nestjs-mcp-tools.is-counted');

/** Its functions and options are own properties, so it can be destructured, or spread into a nested call's options. */
class CallContext implements ToolContext {
  // One getter for all contexts keeps them cheap to make; the signal itself is made on first use.
  static readonly #signal: PropertyDescriptor = {
    enumerable: true,
    get(this: CallContext) {
      return this.#call.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly #call: Call;
  readonly #args: unknown;
  readonly #isCheck: boolean;
  readonly [FOR_CALLER] = true;
  readonly [CALL_DEPTH]: number;
  readonly request: ToolContext['request'];
  readonly auth: ToolContext['auth'];
  readonly skipGuards?: boolean;
  readonly onElicit?: ElicitHandler;

  constructor(call: Call, args: unknown, isCheck = call.options.isCheck === true) {
    this.#call = call;
    this.#isCheck = isCheck;
    this[CALL_DEPTH] = call.depth;
    this.#args = args;
    ({ request: this.request, auth: this.auth, skipGuards: this.skipGuards } = call.caller);
    this.onElicit = call.options.onElicit && ((question) => ask(call, question));
    Object.defineProperty(this, 'signal', CallContext.#signal);
  }

  get definition(): ToolContext['definition'] {
    return this.#call.operation.definition;
  }

  get callerId(): string | undefined {
    return this.#call.identity.id;
  }

  get isCheck(): boolean {
    return this.#isCheck;
  }

  get [IS_COUNTED](): boolean {
    return this.#call.isCounted;
  }

  get arguments(): unknown {
    const args = this.#args;
    // A remote's schema has no bigint, so a middleware does not expect one.
    return this.#call.operation.input.keepsDigits && holdsScalar(args, isBigInt) ? toJson(args) : args;
  }

  get mcp(): ToolContext['mcp'] {
    return this.#call.options.mcpRequest?.mcp;
  }

  readonly progress: ToolContext['progress'] = (progress, total, message) => {
    // Built by hand, since a tool may report each of a million rows.
    const report: { -readonly [Key in keyof ToolProgress]: ToolProgress[Key] } = { progress };
    if (total !== undefined) report.total = total;
    if (message !== undefined) report.message = message;
    this.#call.progress(report);
  };

  readonly onProgress = (progress: ToolProgress): void => this.#call.nestedProgress(progress);

  readonly confirm: ToolContext['confirm'] = (message) => confirm(this.#call, message);

  readonly elicit: ToolContext['elicit'] = (message, schema) => elicit(this.#call, message, schema);
}

/** The call's context, which is made once. Pass `args` where an outer middleware may have replaced the arguments. */
export function contextOf(call: Call & { [CONTEXT]?: ToolContext }, args: unknown = call.args): ToolContext {
  if (args !== call.args) return new CallContext(call, args);
  const known = call[CONTEXT];
  // The context is stale if the operation's own guards have given the call another request.
  if (known && known.request === call.caller.request) return known;
  return (call[CONTEXT] = new CallContext(call, args));
}

/** A context with `isCheck` set, for asking an operation's own guards ahead of the real run. */
export function checkContextOf(call: Call): ToolContext {
  return new CallContext(call, call.args, true);
}

/**
 * Options for a callback that does this call's whole work, so that its progress counts as this call's own. They lack
 * `FOR_CALLER`, so a call that names no caller stays the app's own.
 */
export function delegatedOptions(call: Call): InternalCallOptions {
  const { [FOR_CALLER]: _mark, ...context } = contextOf(call) as CallContext;
  const isForModel = goesToModel(call.options) || undefined;
  return {
    ...context,
    isForModel,
    timeoutMs: call.timeoutMs,
    onProgress: (progress) => call.progress(progress),
  };
}

/** The message and form of an elicitation. */
export type Question = Parameters<ElicitHandler>[0];

/** The end of the error for an elicitation in a call without `onElicit`. */
export const NOBODY_TO_ASK = 'but nobody can be asked. Pass onElicit with the call.';

/** Sends an elicitation to the call's `onElicit`, and pauses the timeout until the answer comes. */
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
        Promise.resolve(handler(hidden(question, call.options), { signal: call.signal })).then(
          resolve,
          reject,
        );
      }),
  );
  await checkAccessAgain(call);
  if (isSpecType.ElicitResult(answer)) return answer as ElicitResult;
  throw invalidAnswer(call, 'its action must be "accept", "decline" or "cancel", and its content flat');
}

/** The caller may have lost access while the user thought. The call is then aborted, so the tool cannot catch the error. */
async function checkAccessAgain(call: Call): Promise<void> {
  // If a guard is asking, the call has not been admitted yet, and that guard's verdict is still to come.
  if (!call.admittedAs) return;
  // The answer's request has passed the guards, but the credential of this one may have expired.
  if (call.options.origin?.checksAnswers && !credentialOf(call.options)) return;
  const refusal = await call.checkAgain?.();
  if (refusal) call.abort(refusal);
  call.throwIfAborted();
}

/** Asks for a yes or no, as an elicitation whose form has no fields. */
export async function confirm(call: Call, message: string): Promise<boolean> {
  const { action } = await ask(call, { message, requestedSchema: { type: 'object', properties: {} } });
  return action === 'accept';
}

/** Asks the user to fill in a form, and parses the answer with the form's schema. */
async function elicit<Source extends ToolSchema>(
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

  const { action, content = {} } = await ask(call, { message, requestedSchema: form.requestedSchema });
  if (action !== 'accept') return { action };
  const issue = inexactNumberIn(content, schema, 'nobody');
  const parsed = issue ? { issues: [issue] } : await schema.parse(content);
  if (parsed.issues) throw invalidAnswer(call, describeIssues(parsed.issues));
  return { action, content: parsed.value as InferSchema<Source> };
}

function invalidAnswer(call: Call, reason: string): ToolError {
  return new ToolError(`${call.operation.displayName} got an invalid answer: ${reason}`, {
    code: 'INVALID_ARGUMENTS',
  });
}
