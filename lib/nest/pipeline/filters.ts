import type { ExceptionFilter, Type } from '@nestjs/common';
import type { Call } from '../../call/call.js';
import { codeForStatus, explainFailure, isMeantForCaller } from '../../call/failure.js';
import { lastValue } from '../../call/last-value.js';
import { ToolError } from '../../call/tool.error.js';
import { listAt, NEST } from '../nest-metadata.js';
import type { ToolExecutionContext } from './tool-execution-context.js';

/** Gives an error to the nearest filter that catches it. What the filter writes becomes the tool's error. */
export async function filterFailure(
  filters: ExceptionFilter[],
  error: unknown,
  context: ToolExecutionContext,
  call: Call,
): Promise<ToolError> {
  const code = context.refusedByPipe === error ? 'INVALID_ARGUMENTS' : undefined;
  const explain = (): ToolError => explainFailure(error, call, code);
  const filter = filters.findLast((candidate) => catches(candidate, error));
  if (!filter) return explain();
  try {
    await lastValue(await filter.catch(error, context), call);
  } catch (thrown) {
    const explained = explain();
    return thrown === error ? explained : explainFailure(thrown, call);
  }

  const { written, statusCode } = context.response;
  if (!written) return explain();
  // A middleware may run the tool again.
  context.response.written = '';
  // An error of the app's own that the filter blames on the caller is no matter for the log.
  const isCallersFault = statusCode >= 400 && statusCode < 500 && !isMeantForCaller(error);
  const known = isCallersFault ? 'TOOL_FAILED' : explain().code;
  return new ToolError(written, {
    code: known === 'TOOL_FAILED' ? codeForStatus(statusCode) : known,
    cause: error,
  });
}

/** A catch-all filter would report a `ToolError` as an internal error, and the model could not act on it. */
function catches(filter: ExceptionFilter, error: unknown): boolean {
  const types = listAt<Type>(NEST.caught, filter.constructor);
  if (error instanceof ToolError) return types.some((type) => type !== Error && error instanceof type);
  return types.length === 0 || types.some((type) => error instanceof type);
}
