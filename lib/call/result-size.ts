import { isLargerThan } from '../support/size.js';
import { cut } from '../support/text.js';
import type { Call } from './call.js';
import { ToolError } from './tool.error.js';

/** What is kept of an error that is too large. A model has no use for more. */
const KEPT_CHARACTERS = 4000;

export function maxResultBytes({ operation, runtime }: Call): number {
  return operation.maxResultBytes ?? runtime.limits.maxResultBytes;
}

export function resultTooLarge(call: Call): ToolError {
  const message = `${call.operation.displayName} gave a result of more than ${maxResultBytes(call)} bytes. Ask for less.`;
  return new ToolError(message, { code: 'RESULT_TOO_LARGE' });
}

/** An error is sent as a result, so it has the same limit. One that is over it keeps its code and its first words. */
export function withinSize(error: ToolError, call: Call): ToolError {
  const { message, content = [], code, cause } = error;
  const limit = maxResultBytes(call);
  if (!isLargerThan(message, limit) && !isLargerThan(content, limit)) return error;
  // The content is what a client would have got. A middleware may have redacted it, and not the message.
  const text = content.length > 0 ? (content.find((block) => block.type === 'text')?.text ?? '') : message;
  const start = cut(text, Math.min(KEPT_CHARACTERS, limit / 8));
  return new ToolError(`${start}\n[The error had more than ${limit} bytes, and was cut.]`, { code, cause });
}
