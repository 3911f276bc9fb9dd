import { isInputRequiredResult } from '@modelcontextprotocol/server';
import { isLargerThan } from '../support/json.js';
import { Call, type InternalCallOptions } from './call.js';
import { type Caller, type Definition, LOCAL } from './call.types.js';
import { explainFailure, reportLateFailure } from './failure.js';
import type { Invoker, Operation, Step } from './operation.js';
import type { Policy } from './policy.js';
import { maxResultBytes, resultTooLarge } from './result-size.js';
import { ToolError } from './tool.error.js';

const INPUT_REQUIRED_KEYS = ['resultType', 'inputRequests', 'requestState', '_meta'];

/** Who calls: the app's own code, or somebody outside whom the app serves. */
export type Use = 'in-process' | 'served';

/** An operation bound to an app's policy. */
export interface Binding<Result = unknown> {
  readonly operation: Operation<Result>;
  readonly policy: Policy;
  /** The steps that decide whether the caller may call. */
  readonly access: readonly Step[];
  /** All steps, and then the operation. */
  readonly invoke: Invoker;
}

/**
 * Binds an operation to a policy. Every call of every caller runs these steps, from the top, and its outcome
 * comes back up through them. A step that has nothing to do is left out.
 */
export function bind<Bound extends Operation>(
  operation: Bound,
  policy: Policy,
  use: Use,
): Binding<Awaited<ReturnType<Bound['finish']>>> & { readonly operation: Bound } {
  const { source, scopes } = operation.definition;
  // The app's own code is trusted with a remote tool, whose server has guards of its own.
  const enhancers = source === LOCAL || use === 'served' ? policy.enhancersOf(operation) : undefined;

  const access = [scopes.length > 0 && checkScopes, enhancers?.guards].filter(isStep);
  const steps = [
    ...access,
    limitResultSize,
    mapResult(operation),
    enhancers?.filters,
    !operation.bypassInterceptors && enhancers?.interceptors,
  ].filter(isStep);
  return { operation: operation as never, policy, access, invoke: chain(steps, operation.invoke) };
}

/** Makes one call, under the policy's time limits. It rejects with a `ToolError`, and with nothing else. */
export function perform<Result>(
  { operation, policy, invoke }: Binding<Result>,
  args: unknown,
  options: InternalCallOptions = {},
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const call = new Call(operation, policy.runtime, args ?? {}, options, reject);
    if (!call.begin()) return;
    invoke(call, call.args).then(
      (result) => call.end() && resolve(result as Result),
      (error: unknown) => (call.end() ? reject(explainFailure(error, call)) : reportLateFailure(error, call)),
    );
  });
}

/** Whether the scopes and guards let a caller through. Nothing else runs. */
export function admits(binding: Binding, args: unknown, caller: Caller): Promise<boolean> {
  const invoke = chain(binding.access, async () => true);
  return perform({ ...binding, invoke }, args, caller).then(Boolean, () => false);
}

export function missingScopes({ scopes }: Definition, { auth }: Caller): readonly string[] {
  const granted = Array.isArray(auth?.scopes) ? auth.scopes : [];
  return scopes.filter((scope) => !granted.includes(scope));
}

const checkScopes: Step = async (call, args, next) => {
  const { definition, displayName } = call.operation;
  const missing = missingScopes(definition, call.options);
  if (missing.length === 0) return next(call, args);
  throw new ToolError(`${displayName} needs an access token with the scope ${missing.join(' ')}.`, {
    code: 'FORBIDDEN',
  });
};

const limitResultSize: Step = async (call, args, next) => {
  const result = await next(call, args);
  if (isLargerThan(result, maxResultBytes(call))) throw resultTooLarge(call);
  return result;
};

function mapResult(operation: Operation): Step {
  return async (call, args, next) => {
    const value = await next(call, args);
    if (call.options.mcpRequest && isInputRequired(value)) return value;
    call.throwIfAborted();
    return operation.finish(value, call);
  };
}

/** The SDK's own way to ask, for what `context.mcp` reaches. Data that only looks like it has other keys too. */
function isInputRequired(value: unknown): boolean {
  return isInputRequiredResult(value) && Object.keys(value).every((key) => INPUT_REQUIRED_KEYS.includes(key));
}

function chain(steps: readonly Step[], last: Invoker): Invoker {
  return steps.reduceRight<Invoker>((next, step) => (call, args) => step(call, args, next), last);
}

function isStep(step: Step | false | undefined): step is Step {
  return Boolean(step);
}
