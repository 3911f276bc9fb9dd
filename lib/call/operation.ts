import { describeIssues } from '../schema/schema-issues.js';
import type { SchemaIssue } from '../schema/schema.types.js';
import { nestsDeeperThan } from '../support/json.js';
import type { Call, OperationInfo } from './call.js';
import type { Confirmation } from './call.types.js';
import { lastValue } from './last-value.js';
import { ToolError } from './tool.error.js';

/** Something to call: a tool, a resource, a prompt or a completion. */
export interface Operation<Result = unknown> extends OperationInfo {
  /** Asks the guards that the operation runs itself, and rejects with their refusal. The app's are then not put around it. */
  readonly askOwnGuards?: Invoker;
  readonly confirm?: Confirmation<never>;
  /** Groups of Nest decorators, for an operation with no method to carry them. It is then guarded for every caller. */
  readonly decorators?: readonly Decorators[];
  /** The enhancers that it declares itself, for where no app supplies them. */
  readonly ownEnhancers?: EnhancerSteps;
  /** Parses the arguments, and runs the code behind the operation. */
  readonly invoke: Invoker;
  /** Maps what `invoke` gave. */
  finish(value: unknown, call: Call): Result | Promise<Result>;
}

export type Decorators = readonly (MethodDecorator | ClassDecorator)[];

/** What the code behind an operation contributes to it, whatever kind it is. */
export type OperationParts = Pick<
  Operation,
  | 'codeLocation'
  | 'routeLabel'
  | 'input'
  | 'invoke'
  | 'ownEnhancers'
  | 'interceptors'
  | 'askOwnGuards'
  | 'isSilent'
>;

export type Invoker = (call: Call, args: unknown) => Promise<unknown>;

/** One step of the call chain. It goes on with `next`, or ends the call by throwing. */
export type Step = (call: Call, args: unknown, next: Invoker) => Promise<unknown>;

/** Nest's enhancers around one operation. Pipes are part of a method's `invoke`. */
export interface EnhancerSteps {
  /** Looks the enhancers up for the call, and so comes before the other two. */
  readonly guards: Step;
  readonly filters: Step;
  readonly interceptors: Step;
}

/** The invoker of a function that takes the parsed input. */
export function invoking(handler: (input: unknown, call: Call) => unknown): Invoker {
  return async (call, args) => {
    const input = await readInput(call, args);
    call.throwIfAborted();
    return lastValue(await handler(input, call), call);
  };
}

export async function readInput(call: Call, args: unknown): Promise<unknown> {
  const { operation, runtime, confirmed } = call;
  if (confirmed && confirmed.args === args) return confirmed.input;
  const parsed = nestsTooDeeply(call, args)
    ? { issues: [{ message: `nested more than ${runtime.limits.maxDepth} levels deep` }] }
    : await operation.input.parse(args);
  if (!parsed.issues) return parsed.value;
  throw invalidArguments(call, parsed.issues);
}

export function nestsTooDeeply(call: Call, args: unknown): boolean {
  // The endpoint has checked the depth of a client's own arguments.
  const isChecked = args === call.args && call.options.mcpRequest?.via === 'http';
  return !isChecked && nestsDeeperThan(args, call.runtime.limits.maxDepth);
}

export function invalidArguments({ operation }: Call, issues: readonly SchemaIssue[]): ToolError {
  const message = `${operation.displayName} got invalid arguments: ${describeIssues(issues)}`;
  return new ToolError(message, { code: 'INVALID_ARGUMENTS' });
}
