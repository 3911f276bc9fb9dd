import type { ExceptionFilter, Type } from '@nestjs/common';
import type { Call } from '../../tool/call.js';
import { codeForStatus, explainFailure } from '../../tool/failure.js';
import { lastValue } from '../../tool/last-value.js';
import { ToolError, type ToolErrorCode } from '../../tool/tool.error.js';
import { listAt, NEST } from '../nest-metadata.js';
import type { ToolExecutionContext } from './tool-execution-context.js';

/** Gives an error to the nearest filter that catches it. What the filter writes becomes the tool's error. */
export async function filterFailure(
  filters: ExceptionFilter[],
  error: unknown,
  context: ToolExecutionContext,
  call: Call,
  code?: ToolErrorCode,
): Promise<ToolError> {
  const explained = explainFailure(error, call, code);
  const filter = filters.findLast((candidate) => catches(candidate, error));
  if (!filter) return explained;
  try {
    await lastValue(await filter.catch(error, context), call);
  } catch (thrown) {
    return thrown === error ? explained : explainFailure(thrown, call);
  }
  const { written, statusCode } = context.response;
  if (!written) return explained;
  return new ToolError(written, {
    code: explained.code === 'TOOL_FAILED' ? codeForStatus(statusCode) : explained.code,
    cause: error,
  });
}

/** A catch-all filter would report a `ToolError` as an internal error, and the model could not act on it. */
function catches(filter: ExceptionFilter, error: unknown): boolean {
  const types = listAt<Type>(NEST.caught, filter.constructor);
  if (error instanceof ToolError) return types.some((type) => type !== Error && error instanceof type);
  return types.length === 0 || types.some((type) => error instanceof type);
}
