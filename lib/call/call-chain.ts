import { ignore } from '../support/waiting.js';
import { afterAnswer, forCheck, forOneCall, type InternalCallOptions } from './call-options.js';
import { Call } from './call.js';
import { type Caller, LOCAL } from './call.types.js';
import { explainFailure, failureOfTool, reportLateFailure, withinSize } from './failure.js';
import { type Invoker, type Operation, readInput, type Step } from './operation.js';
import type { Policy } from './policy.js';
import {
  admit,
  askToConfirm,
  checkScopes,
  liftDefaultTimeout,
  limitResultSize,
  lookAhead,
  mapResult,
  readValues,
} from './steps.js';
import { StartsAgain, type ToolError, toolNotFound } from './tool.error.js';

/** Who calls: the app's own code for itself, or anybody else. */
export type Use = 'in-process' | 'served';

/** An operation bound to an app's policy. */
export interface Binding<Result = unknown> {
  readonly operation: Operation<Result>;
  readonly policy: Policy;
  /** The steps that decide whether the caller may call. */
  readonly access: readonly Step[];
  /** Whether its calls run the app's interceptors, so that an endpoint must not run them too. */
  readonly runsInterceptors?: boolean;
  /** All steps, and then the operation. */
  readonly invoke: Invoker;
  /** The second half alone, for a call that was admitted earlier. It asks neither the guards nor the user. */
  readonly invokeAdmitted: Invoker;
  /** If set, every call is made as this caller, whatever its options say. */
  readonly caller?: Caller;
}

/** What the scopes and guards have made of a caller. */
export interface Verdict {
  readonly refusal?: ToolError;
  /** With the user whom they have signed in. */
  readonly caller: Caller;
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
  const { kind, definition, confirm, decorators, interceptors, askOwnGuards } = operation;
  // The app's own code is trusted with a remote tool, whose server has guards of its own, unless the app adds some.
  const isGuarded = definition.source === LOCAL || use === 'served' || decorators !== undefined;
  const enhancers = isGuarded && !askOwnGuards ? policy.enhancersOf(operation) : undefined;
  const middleware = kind === 'tool' ? policy.middleware : [];
  const confirmation = confirm ? askToConfirm(confirm) : undefined;

  const scopes = definition.scopes.length > 0 && checkScopes;
  const access = [readValues, scopes, enhancers?.guards].filter(isStep);
  const ownGuards = askOwnGuards && lookAhead(askOwnGuards);
  const features =
    policy.featureSteps?.(operation, chain([enhancers?.filters, confirmation], readInput)) ?? [];
  // An operation's own guards run when it does. They are asked earlier only if something would run before that.
  const startsEarlier = features.length > 0 || middleware.length > 0 || confirmation !== undefined;

  const admitting = [...access, ownGuards ? startsEarlier && ownGuards : admit];
  const running = (confirming?: Step): Invoker =>
    chain(
      [
        limitResultSize,
        ...middleware,
        mapResult(operation),
        enhancers?.filters,
        confirming,
        interceptors !== 'inside' && enhancers?.interceptors,
      ],
      operation.invoke,
    );

  return {
    operation: operation as never,
    policy,
    access: ownGuards ? [...access, ownGuards] : access,
    runsInterceptors:
      interceptors === 'inside' || (!policy.standalone && enhancers && interceptors !== 'endpoint'),
    invoke: chain([...admitting, ...features, definition.task && liftDefaultTimeout], running(confirmation)),
    // Once a call has been admitted, the guards' step only looks up the enhancers for the steps after it.
    invokeAdmitted: (call, args) =>
      chain([readValues, scopes, admit, enhancers?.guards], running())(call, args),
  };
}

/** A served binding for an exit that has no lookup of its own, and so has to ask at each call what is hidden. */
export function withVisibility<Bound extends Binding>(binding: Bound): Bound {
  const { operation, policy } = binding;
  const { shows } = policy;
  if (!shows) return binding;
  const checkVisible: Step = async (call, args, next) => {
    if (!(await shows(operation, call.caller))) throw toolNotFound(operation.definition.name);
    return next(call, args);
  };
  return { ...binding, invoke: chain([checkVisible], binding.invoke) };
}

/** A binding whose next call has been counted already, by the check that began it. */
export function afterFirstCheck<Bound extends Binding>(binding: Bound): Bound {
  let calls = 0;
  const noteCounted: Step = (call, args, next) => {
    call.isCounted ||= calls++ === 0;
    return next(call, args);
  };
  return { ...binding, invoke: chain([noteCounted], binding.invoke) };
}

/** Makes one call, and for a tool emits its one event. It rejects with a `ToolError`, and with nothing else. */
export function perform<Result>(
  binding: Binding<Result>,
  args: unknown,
  options: InternalCallOptions = {},
): Promise<Result> {
  return start(binding, binding.invoke, args, options, emitEvent);
}

/** Runs the second half of a call whose first half has admitted it, perhaps in another process. It emits no event. */
export function performAdmitted<Result>(
  binding: Binding<Result>,
  args: unknown,
  options: InternalCallOptions,
): Promise<Result> {
  return start(binding, binding.invokeAdmitted, args, { ...options, isCounted: true }, ignore);
}

function start<Result>(
  binding: Binding<Result>,
  invoke: Invoker,
  args: unknown,
  options: InternalCallOptions,
  report: typeof emitEvent,
): Promise<Result> {
  const { operation, policy, caller } = binding;
  return new Promise((resolve, reject) => {
    const succeed = (result: unknown): void => {
      report(call);
      resolve(result as Result);
    };
    const fail = (error: ToolError): void => {
      if (call.inputRequired && !call.failure) return resolve(call.inputRequired as Result);
      report(call, error);
      reject(failureOfTool(operation.definition.name, error));
    };
    const given = forOneCall(operation.definition.name, caller ? { ...options, ...caller } : options);
    const checkAgain = async (): Promise<ToolError | undefined> =>
      (await checkAccess(binding, call.args, afterAnswer(call.options, call.signal))).refusal;
    const call = new Call(operation, policy.runtime, args ?? {}, given, fail, checkAgain);
    run(call, invoke, succeed, fail);
  });
}

/** Asks a binding's scopes and guards, and runs nothing else. It emits no event. A rate limit counts it only if it `beginsCall`. */
export function checkAccess(
  { operation, policy, access }: Pick<Binding, 'operation' | 'policy' | 'access'>,
  args: unknown,
  options: InternalCallOptions,
  beginsCall = false,
): Promise<Verdict> {
  return new Promise((resolve) => {
    const end = (refusal?: ToolError): void => resolve({ refusal, caller: call.caller });
    const call = new Call(operation, policy.runtime, args ?? {}, forCheck(options, !beginsCall), end);
    run(
      call,
      chain(access, async () => undefined),
      () => end(),
      end,
    );
  });
}

/** Whether the scopes and guards let a caller through. */
export async function admits(binding: Binding, args: unknown, caller: Caller): Promise<boolean> {
  return !(await checkAccess(binding, args, caller)).refusal;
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

function emitEvent(call: Call, error?: ToolError): void {
  const { operation, runtime, options, sentArgs: args, caller, admittedAs: identity } = call;
  if (!runtime.events.observed || operation.kind !== 'tool' || operation.isSilent) return;
  if (call.eventFrom === 'elsewhere' || call.failure instanceof StartsAgain) return;
  const { name, source } = operation.definition;
  const { startedAt } = call.clock;
  runtime.events.report(
    { name, source, args, caller, identity, arrival: options.mcpRequest, startedAt },
    error,
  );
}

function chain(steps: readonly (Step | false | undefined)[], last: Invoker): Invoker {
  return steps
    .filter(isStep)
    .reduceRight<Invoker>((next, step) => (call, args) => step(call, args, next), last);
}

function isStep(step: Step | false | undefined): step is Step {
  return Boolean(step);
}
