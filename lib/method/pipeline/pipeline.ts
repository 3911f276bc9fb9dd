import { type CanActivate, type ExecutionContext, ForbiddenException } from '@nestjs/common';
import type { Call } from '../../call/call.js';
import { clientErrorStatus, explainFailure } from '../../call/failure.js';
import { lastValue } from '../../call/last-value.js';
import { type EnhancerSteps, type Invoker, readInput, type Step } from '../../call/operation.js';
import { ToolError } from '../../call/tool.error.js';
import type { Method } from '../method.metadata.js';
import { filterFailure } from './filters.js';
import { intercept } from './interceptors.js';
import type { MethodTarget, Resolved, Resolver } from './method-target.js';
import { transform } from './pipes.js';
import { ToolExecutionContext } from './tool-execution-context.js';

/** What the guards' step has looked up, for the steps after it. */
interface Enhanced {
  readonly context: ToolExecutionContext;
  readonly resolved: Resolved;
}

const ENHANCED = Symbol.for('nestjs-mcp-tools.enhanced');

type EnhancedCall = Call & { [ENHANCED]?: Enhanced };

/** A target's enhancers as steps of the call chain. As on a route, filters also get what a guard throws. */
export function enhancerSteps(target: MethodTarget, resolve: Resolver): EnhancerSteps {
  const guards: Step = async (call: EnhancedCall, args, next) => {
    const context = new ToolExecutionContext(call, target);
    const resolved = await resolve(() => context.request);
    call[ENHANCED] = { context, resolved };
    try {
      try {
        if (resolved.failure) throw resolved.failure.error;
        if (resolved.guards.length > 0 && !call.options.skipGuards && !call.options.job)
          await passGuards(resolved.guards, context, call);
      } catch (error) {
        await throwFiltered(error, call);
      }
      return await next(call, args);
    } finally {
      context.finish();
    }
  };
  return { guards, filters, interceptors };
}

const filters: Step = (call, args, next) =>
  next(call, args).catch((error: unknown) => throwFiltered(error, call));

const interceptors: Step = (call, args, next) => {
  const { context, resolved } = enhancedOf(call);
  return resolved.interceptors.length === 0
    ? next(call, args)
    : intercept(resolved, context, () => next(call, args), call);
};

function enhancedOf(call: EnhancedCall): Enhanced {
  return call[ENHANCED] as Enhanced;
}

async function throwFiltered(error: unknown, call: Call): Promise<never> {
  const { context, resolved } = enhancedOf(call);
  call.throwIfAborted();
  throw await filterFailure(resolved.filters, error, context, call);
}

/** The step that asks only some guards, for whether a tool is visible. No filter sees their refusal. */
export function guardsOnly(target: MethodTarget, guardsFor: (call: Call) => Promise<CanActivate[]>): Step {
  return async (call) => {
    const context = new ToolExecutionContext(call, target);
    try {
      await askGuards(await guardsFor(call), context, call);
    } finally {
      context.finish();
    }
  };
}

async function askGuards(guards: CanActivate[], context: ExecutionContext, call: Call): Promise<void> {
  for (const guard of guards) {
    const verdict = guard.canActivate(context);
    // No `await` for a boolean, as on a route: it would lose what the next guard sets with `enterWith`.
    const passed = typeof verdict === 'boolean' ? verdict : await lastValue(await verdict, call);
    if (!passed) throw new ForbiddenException('Forbidden resource');
  }
}

/** A refusal of a call that has no request says how to give it one. */
async function passGuards(guards: CanActivate[], context: ExecutionContext, call: Call): Promise<void> {
  try {
    await askGuards(guards, context, call);
  } catch (error) {
    const status = clientErrorStatus(error);
    if (call.options.request !== undefined || call.failure || (status && status !== 401 && status !== 403))
      throw error;
    const reason = explainFailure(error, call).message;
    throw new ToolError(
      `${call.operation.displayName} was refused by a guard (${reason}), and the call had no request. Pass the caller as { request }, or set { skipGuards: true }.`,
      { code: 'FORBIDDEN', cause: error },
    );
  }
}

/** The end of the chain for a method: the schema, each parameter's pipes, and the method itself. */
export function methodInvoker({ parameters, key = '' }: MethodTarget): Invoker {
  return async (call, args) => {
    const { context, resolved } = enhancedOf(call);
    const { instance, pipes, parameterPipes } = resolved;
    const input = await readInput(call, args);
    const values: unknown[] = [];
    for (const parameter of parameters) {
      const value = parameter.read(input, call, context);
      const own = parameterPipes[values.length] ?? [];
      const waits =
        parameter.metadata && (pipes.length + own.length > 0 || parameter.metadata.type === 'custom');
      values.push(waits ? await transform(await value, parameter, [...pipes, ...own], context, args) : value);
    }
    call.throwIfAborted();
    const method = (instance as Record<string, Method>)[key] as Method;
    return lastValue(await method.apply(instance, values), call);
  };
}
