import { INVALID_PARAMS } from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import { maskFailure } from '../../call/failure.js';
import { resultTooLarge } from '../../call/result-size.js';
import { ToolError } from '../../call/tool.error.js';
import { messageOf } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { quote } from '../../support/text.js';
import type { Allowance } from '../allowance.js';
import { type ConnectionError, connectionErrorOf, explainToDeveloper } from '../connection.error.js';
import { OVERSIZED } from '../transports/oversized.js';

/** What a caller is told when a remote call brings no result. */
export function remoteFailure(error: unknown, call: Call): ToolError {
  if (call.failure) return call.failure;
  if (error instanceof ToolError) return error;
  const { displayName } = call.operation;
  const fault = connectionErrorOf(error);
  if (fault && fault.kind !== 'answered') return faultError(displayName, fault);

  const code = isObject(error) ? error.code : undefined;
  const message = messageOf(error);
  if (code === OVERSIZED) return resultTooLarge(call);
  if (code === 'INVALID_RESULT' || /output schema/i.test(message)) {
    return maskFailure(error, call, 'INVALID_OUTPUT');
  }
  if (code !== INVALID_PARAMS) return maskFailure(error, call);
  return new ToolError(`${displayName} was refused: ${quote(message)}`, {
    code: /tool.* not found|unknown tool|no tool named/i.test(message)
      ? 'TOOL_NOT_FOUND'
      : 'INVALID_ARGUMENTS',
    cause: error,
  });
}

function faultError(displayName: string, fault: ConnectionError): ToolError {
  if (fault.kind === 'lost') {
    const message = `${displayName} lost its connection (${fault.message}). It may have run.`;
    return new ToolError(message, { code: 'CONNECTION_LOST', cause: causeOf(fault) });
  }
  if (fault.kind !== 'forbidden' && fault.kind !== 'unauthorized') return unavailable(displayName, fault);
  return new ToolError(`${displayName} was refused (${fault.message}).`, { code: 'FORBIDDEN', cause: fault });
}

export function unavailable(displayName: string, fault: ConnectionError): ToolError {
  const message = `${displayName} is unavailable (${fault.message}). It did not run.`;
  return new ToolError(message, { code: 'UNAVAILABLE', cause: causeOf(fault) });
}

export function overloaded(displayName: string, calls: Allowance): ToolError {
  const what = calls.hasMaxCount ? 'too many calls (maxConcurrent)' : 'too much data (maxPendingBytes)';
  const message = `${displayName} is unavailable: its server has ${what} in flight. It did not run, and is safe to retry.`;
  return new ToolError(message, { code: 'UNAVAILABLE' });
}

function causeOf(fault: ConnectionError): Error {
  const explained = explainToDeveloper(fault);
  return explained === fault.message ? fault : new Error(explained);
}
