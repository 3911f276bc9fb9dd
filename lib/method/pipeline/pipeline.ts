import { type CanActivate, type ExecutionContext, ForbiddenException } from '@nestjs/common';
import type { Call } from '../../tool/call.js';
import { clientErrorStatus, explainFailure } from '../../tool/failure.js';
import { lastValue } from '../../tool/last-value.js';
import { type Invoker, readInput } from '../../tool/operation.js';
import { ToolError } from '../../tool/tool.error.js';
import type { Method } from '../method.metadata.js';
import { filterFailure } from './filters.js';
import { intercept } from './interceptors.js';
import type { MethodTarget, Resolved, Resolver } from './method-target.js';
import { transform } from './pipes.js';
import { ToolExecutionContext } from './tool-execution-context.js';

/** Runs a call in a route's order: guards, interceptors, validation, pipes, the handler, and filters around all. */
export function pipeline(target: MethodTarget, resolve: Resolver): Invoker {
  return async (call) => {
    const context = new ToolExecutionContext(call, target);
    const resolved = await resolve(() => context.request);
    const { guards, interceptors, filters, failure } = resolved;
    try {
      if (failure) throw failure.error;
      if (guards.length > 0 && !call.options.skipGuards) await passGuards(guards, context, call);
      if (call.options.accessOnly) return undefined;
      const handle = (): Promise<unknown> =>
        target.key === undefined
          ? call.operation.invoke(call)
          : invokeMethod(target, resolved, context, call);
      return await (interceptors.length === 0 || call.operation.opaque
        ? handle()
        : intercept(resolved, context, handle, call));
    } catch (error) {
      call.throwIfAborted();
      throw await filterFailure(filters, error, context, call);
    } finally {
      context.finish();
    }
  };
}

async function passGuards(guards: CanActivate[], context: ExecutionContext, call: Call): Promise<void> {
  try {
    for (const guard of guards) {
      const verdict = guard.canActivate(context);
      // No `await` for a boolean, as on a route: it would lose what the next guard sets with `enterWith`.
      const passed = typeof verdict === 'boolean' ? verdict : await lastValue(await verdict, call);
      if (!passed) throw new ForbiddenException('Forbidden resource');
    }
  } catch (error) {
    const status = clientErrorStatus(error);
    if (call.options.request !== undefined || call.failure || (status && status !== 401 && status !== 403))
      throw error;
    const reason = explainFailure(error, call).message;
    throw new ToolError(
      `${call.operation.subject} was refused by a guard (${reason}), and the call had no request. Pass the caller as { request }, or set { skipGuards: true }.`,
      { code: 'FORBIDDEN', cause: error },
    );
  }
}

async function invokeMethod(
  { parameters, key = '' }: MethodTarget,
  { instance, pipes, parameterPipes }: Resolved,
  context: ToolExecutionContext,
  call: Call,
): Promise<unknown> {
  const input = await readInput(call);
  const values: unknown[] = [];
  for (const parameter of parameters) {
    const value = parameter.read(input, call, context);
    const own = parameterPipes[values.length] ?? [];
    const waits =
      parameter.metadata && (pipes.length + own.length > 0 || parameter.metadata.type === 'custom');
    values.push(waits ? await transform(await value, parameter, [...pipes, ...own], context, call) : value);
  }
  call.throwIfAborted();
  return lastValue(await ((instance as Record<string, Method>)[key] as Method).apply(instance, values), call);
}
