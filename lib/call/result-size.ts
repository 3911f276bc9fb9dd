import type { Call } from './call.js';
import { ToolError } from './tool.error.js';

export function maxResultBytes({ operation, runtime }: Call): number {
  return operation.maxResultBytes ?? runtime.limits.maxResultBytes;
}

export function resultTooLarge(call: Call): ToolError {
  const message = `${call.operation.displayName} gave a result of more than ${maxResultBytes(call)} bytes. Ask for less.`;
  return new ToolError(message, { code: 'RESULT_TOO_LARGE' });
}
