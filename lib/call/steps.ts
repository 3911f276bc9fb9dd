import { type InputRequiredResult, isInputRequiredResult } from '@modelcontextprotocol/server';
import { isLargerThan } from '../support/size.js';
import type { OperationInfo } from './call.js';
import type { Caller } from './call.types.js';
import { type Invoker, nestsTooDeeply, type Operation, type Step } from './operation.js';
import { RoundEnded } from './restarts.js';
import { maxResultBytes, resultTooLarge } from './result-size.js';
import { ToolError } from './tool.error.js';

const INPUT_REQUIRED_KEYS = ['resultType', 'inputRequests', 'requestState', '_meta'];

/** Reads text such as `"true"` as the value that the tool will get, so that no guard approves one and lets another in. */
export const readValues: Step = async (call, args, next) => {
  const { input } = call.operation;
  if (!input.read || nestsTooDeeply(call, args)) return next(call, args);
  const read = input.read(args);
  call.args = read instanceof Promise ? await read : read;
  return next(call, call.args);
};

export const checkScopes: Step = async (call, args, next) => {
  const refusal = scopeRefusal(call.operation, call.options);
  if (refusal) throw refusal;
  return next(call, args);
};

/** The step that asks an operation's own guards before anything else runs. */
export function lookAhead(askOwnGuards: Invoker): Step {
  return async (call, args, next) => {
    await askOwnGuards(call, args);
    call.isCounted = true;
    return admit(call, args, next);
  };
}

export const admit: Step = async (call, args, next) => {
  call.throwIfAborted();
  call.admit();
  return next(call, args);
};

/** A tool that is meant to take long has no timeout, unless the tool or its caller has chosen one. */
export const liftDefaultTimeout: Step = (call, args, next) => {
  if ((call.options.timeoutMs ?? call.operation.timeoutMs) === undefined) call.clock.stop();
  return next(call, args);
};

export const limitResultSize: Step = async (call, args, next) => {
  const result = await next(call, args);
  if (isLargerThan(result, maxResultBytes(call))) throw resultTooLarge(call);
  return result;
};

export function mapResult(operation: Operation): Step {
  return async (call, args, next) => {
    const value = await next(call, args);
    call.throwIfAborted();
    if (!call.options.mcpRequest || !isInputRequired(value)) return operation.finish(value, call);
    // It is no result, and so must not pass through middleware as one.
    call.inputRequired = value;
    throw new RoundEnded();
  };
}

/** The error for a caller that lacks one of an operation's scopes. */
export function scopeRefusal(
  { definition, displayName }: OperationInfo,
  { auth }: Caller,
): ToolError | undefined {
  if (definition.scopes.length === 0) return undefined;
  const granted = Array.isArray(auth?.scopes) ? auth.scopes : [];
  const missing = definition.scopes.filter((scope) => !granted.includes(scope));
  if (missing.length === 0) return undefined;
  return new ToolError(`${displayName} needs an access token with the scope ${missing.join(' ')}.`, {
    code: 'FORBIDDEN',
  });
}

/** The SDK's own way to ask, for what `context.mcp` reaches. Data that only looks like it has other keys too. */
function isInputRequired(value: unknown): value is InputRequiredResult {
  return isInputRequiredResult(value) && Object.keys(value).every((key) => INPUT_REQUIRED_KEYS.includes(key));
}
