import { isInputRequiredResult } from '@modelcontextprotocol/server';
import { Call, type InternalCallOptions } from './call.js';
import { explainFailure, reportLateFailure } from './failure.js';
import { isLargerThan, nestsDeeperThan } from './json.js';
import { lastValue } from './last-value.js';
import { maxResultBytes, resultTooLarge } from './result-size.js';
import type { Runtime } from './runtime.js';
import { describeIssues } from './schema/schema-issues.js';
import type { Schema } from './schema/schema.types.js';
import { ToolError } from './tool.error.js';
import type { Caller, Definition } from './tool.types.js';

const ASKING_KEYS = ['resultType', 'inputRequests', 'requestState', '_meta'];

/** Something to call: a tool, a resource, a prompt or a completion. */
export interface Operation<Result = unknown> {
  readonly definition: Definition;
  /** Its name in messages to callers, such as `Tool "search"`. */
  readonly subject: string;
  /** Its name in messages to developers, such as `OrderTools.search`. */
  readonly place: string;
  readonly input: Schema;
  readonly timeoutMs?: number;
  readonly maxResultBytes?: number;
  /** The handler gives a finished result, which interceptors must leave alone. */
  readonly opaque?: boolean;
  /** How it runs when no app wraps it in enhancers. */
  readonly invoke: Invoker;
  /** Maps what the handler returned. */
  finish(value: unknown, call: Call): Result | Promise<Result>;
}

/** What the code behind an operation contributes to it, whatever kind it is. */
export type OperationParts = Pick<Operation, 'place' | 'input' | 'invoke'>;

/** Everything between the scope check and `finish`. Nest's pipeline is one. */
export type Invoker = (call: Call) => Promise<unknown>;

/** An operation with its surroundings. */
export interface Binding<Result = unknown> {
  readonly operation: Operation<Result>;
  readonly runtime: Runtime;
  readonly invoke: Invoker;
}

/** The one call path: limits, scopes, the invoker, the result mapping and the error mapping. */
export function perform<Result>(
  binding: Binding<Result>,
  args: unknown,
  options: InternalCallOptions = {},
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const call = new Call(binding.operation, binding.runtime, args ?? {}, options, reject);
    call.begin();
    run(binding, call).then(
      (result) => call.end() && resolve(result),
      (error: unknown) => (call.end() ? reject(explainFailure(error, call)) : reportLateFailure(error, call)),
    );
  });
}

async function run<Result>({ operation, invoke }: Binding<Result>, call: Call): Promise<Result> {
  call.throwIfAborted();
  const missing = missingScopes(operation.definition, call.options);
  if (missing.length > 0) {
    const message = `${operation.subject} needs an access token with the scope ${missing.join(' ')}.`;
    throw new ToolError(message, { code: 'FORBIDDEN' });
  }

  const value = await invoke(call);
  if (call.options.accessOnly || (call.options.served && asksClient(value))) return value as Result;
  call.throwIfAborted();
  const result = await operation.finish(value, call);

  if (isLargerThan(result, maxResultBytes(call))) throw resultTooLarge(call);
  return result;
}

/** The SDK's own way to ask, for what `context.mcp` reaches. Data that only looks like it has other keys too. */
function asksClient(value: unknown): boolean {
  return isInputRequiredResult(value) && Object.keys(value).every((key) => ASKING_KEYS.includes(key));
}

/** The invoker of a function that takes the parsed input. */
export function invoking(handler: (input: unknown, call: Call) => unknown): Invoker {
  return async (call) => {
    const input = await readInput(call);
    call.throwIfAborted();
    return lastValue(await handler(input, call), call);
  };
}

export async function readInput({ operation, runtime, args }: Call): Promise<unknown> {
  const { maxDepth } = runtime.limits;
  const parsed = nestsDeeperThan(args, maxDepth)
    ? { issues: [{ message: `nested more than ${maxDepth} levels deep` }] }
    : await operation.input.parse(args);
  if (!parsed.issues) return parsed.value;
  const message = `${operation.subject} got invalid arguments: ${describeIssues(parsed.issues)}`;
  throw new ToolError(message, { code: 'INVALID_ARGUMENTS' });
}

export function missingScopes({ scopes }: Definition, { auth }: Caller): readonly string[] {
  if (scopes.length === 0) return scopes;
  const granted = Array.isArray(auth?.scopes) ? auth.scopes : [];
  return scopes.filter((scope) => !granted.includes(scope));
}
