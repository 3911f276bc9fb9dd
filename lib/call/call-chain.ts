import { Call, type InternalCallOptions } from './call.js';
import { type Caller, LOCAL } from './call.types.js';
import { askToConfirm } from './confirmation.js';
import { explainFailure, failureOfTool, reportLateFailure } from './failure.js';
import { type Invoker, type Operation, readInput, type Step } from './operation.js';
import type { Policy } from './policy.js';
import { withinSize } from './result-size.js';
import { checkScopes, limitResultSize, mapResult, noteAdmission } from './steps.js';
import { asTask } from './task-step.js';
import { type ToolError, toolNotFound } from './tool.error.js';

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
  /** If set, every call is made as this caller, whatever its options say. */
  readonly caller?: Caller;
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
  const { kind, definition, confirm, decorators, bypassInterceptors, runsOwnEnhancers } = operation;
  // The app's own code is trusted with a remote tool, whose server has guards of its own, unless the app adds some.
  const isGuarded = definition.source === LOCAL || use === 'served' || decorators !== undefined;
  const enhancers = isGuarded && !runsOwnEnhancers ? policy.enhancersOf(operation) : undefined;

  const access = [definition.scopes.length > 0 && checkScopes, enhancers?.guards].filter(isStep);
  const confirmation = confirm ? askToConfirm(confirm) : undefined;
  const steps = [
    ...access,
    noteAdmission,
    definition.task && asTask(policy, chain([enhancers?.filters, confirmation].filter(isStep), readInput)),
    limitResultSize,
    ...(kind === 'tool' ? policy.middleware : []),
    mapResult(operation),
    enhancers?.filters,
    confirmation,
    !bypassInterceptors && enhancers?.interceptors,
  ].filter(isStep);
  return { operation: operation as never, policy, access, invoke: chain(steps, operation.invoke) };
}

/** A served binding for an exit that has no lookup of its own, and so has to ask at each call what is hidden. */
export function withVisibility<Bound extends Binding>(binding: Bound): Bound {
  const { operation, policy } = binding;
  const { shows } = policy;
  if (!shows) return binding;
  const checkVisible: Step = async (call, args, next) => {
    if (!(await shows(operation, call.options))) throw toolNotFound(operation.definition.name);
    return next(call, args);
  };
  return { ...binding, invoke: chain([checkVisible], binding.invoke) };
}

/** Makes one call, and for a tool emits its one event. It rejects with a `ToolError`, and with nothing else. */
export function perform<Result>(
  { operation, policy, invoke, caller }: Binding<Result>,
  args: unknown,
  options: InternalCallOptions = {},
): Promise<Result> {
  const { runtime } = policy;
  return new Promise((resolve, reject) => {
    const succeed = (result: unknown): void => {
      emitEvent(call);
      resolve(result as Result);
    };
    const fail = (error: ToolError): void => {
      if (call.inputRequired && !call.failure) return resolve(call.inputRequired as Result);
      emitEvent(call, error);
      reject(failureOfTool(operation.definition.name, error));
    };
    const call = new Call(operation, runtime, args ?? {}, caller ? { ...options, ...caller } : options, fail);
    run(call, invoke, succeed, fail);
  });
}

/** Runs some steps for a caller, and no operation. Resolves to their refusal, if there is one. It emits no event. */
export function refusalBy(
  steps: readonly Step[],
  { operation, policy }: Pick<Binding, 'operation' | 'policy'>,
  args: unknown,
  options: InternalCallOptions,
): Promise<ToolError | undefined> {
  return new Promise((resolve) => {
    const call = new Call(operation, policy.runtime, args ?? {}, options, resolve);
    run(
      call,
      chain(steps, async () => undefined),
      () => resolve(undefined),
      resolve,
    );
  });
}

/** Whether the scopes and guards let a caller through. */
export async function admits(binding: Binding, args: unknown, caller: Caller): Promise<boolean> {
  return !(await refusalBy(binding.access, binding, args, caller));
}

function run(
  call: Call,
  invoke: Invoker,
  succeed: (result: unknown) => void,
  fail: (error: ToolError) => void,
): void {
  if (!call.begin()) return;
  invoke(call, call.args).then(
    (result) => call.end() && succeed(result),
    (error: unknown) =>
      call.end() ? fail(withinSize(explainFailure(error, call), call)) : reportLateFailure(error, call),
  );
}

function emitEvent({ operation, runtime, args, options, clock, superseded }: Call, error?: ToolError): void {
  if (!runtime.events.observed || operation.kind !== 'tool' || superseded || options.job) return;
  const { name, source } = operation.definition;
  runtime.events.report(
    { name, source, args, caller: options, arrival: options.mcpRequest, startedAt: clock.startedAt },
    error,
  );
}

function chain(steps: readonly Step[], last: Invoker): Invoker {
  return steps.reduceRight<Invoker>((next, step) => (call, args) => step(call, args, next), last);
}

function isStep(step: Step | false | undefined): step is Step {
  return Boolean(step);
}
