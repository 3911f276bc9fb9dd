import { INVALID_PARAMS } from '@modelcontextprotocol/client';
import type { Call } from '../../tool/call.js';
import { maskFailure } from '../../tool/failure.js';
import { isObject } from '../../tool/json.js';
import { resultTooLarge } from '../../tool/result-size.js';
import { quote } from '../../tool/tool-name.js';
import { messageOf, ToolError } from '../../tool/tool.error.js';
import { explainToDeveloper, type Fault, faultOf } from '../fault.js';
import { OVERSIZED } from '../transports/oversized.js';

/** What a caller is told when a remote call brings no result. */
export function remoteFailure(error: unknown, call: Call): ToolError {
  if (call.failure) return call.failure;
  if (error instanceof ToolError) return error;
  const { subject } = call.operation;
  const fault = faultOf(error);
  if (fault && fault.kind !== 'answered') return faultError(subject, fault);

  const code = isObject(error) ? error.code : undefined;
  const message = messageOf(error);
  if (code === OVERSIZED) return resultTooLarge(call);
  if (code === 'INVALID_RESULT' || /output schema/i.test(message)) {
    return maskFailure(error, call, 'INVALID_OUTPUT');
  }
  if (code !== INVALID_PARAMS) return maskFailure(error, call);
  return new ToolError(`${subject} was refused: ${quote(message)}`, {
    code: /tool.* not found|unknown tool|no tool named/i.test(message)
      ? 'TOOL_NOT_FOUND'
      : 'INVALID_ARGUMENTS',
    cause: error,
  });
}

function faultError(subject: string, fault: Fault): ToolError {
  if (fault.kind === 'lost') {
    const message = `${subject} lost its connection (${fault.message}). It may have run.`;
    return new ToolError(message, { code: 'CONNECTION_LOST', cause: causeOf(fault) });
  }
  if (fault.kind !== 'forbidden' && fault.kind !== 'unauthorized') return unavailable(subject, fault);
  return new ToolError(`${subject} was refused (${fault.message}).`, { code: 'FORBIDDEN', cause: fault });
}

export function unavailable(subject: string, fault: Fault): ToolError {
  const message = `${subject} is unavailable (${fault.message}). It did not run.`;
  return new ToolError(message, { code: 'UNAVAILABLE', cause: causeOf(fault) });
}

function causeOf(fault: Fault): Error {
  const explained = explainToDeveloper(fault);
  return explained === fault.message ? fault : new Error(explained);
}
