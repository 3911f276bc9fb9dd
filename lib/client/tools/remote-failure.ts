import { INVALID_PARAMS, isSpecType } from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import { maskFailure, resultTooLarge } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import { messageOf } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { cut, quote } from '../../support/text.js';
import {
  type ConnectionError,
  connectionErrorOf,
  explainToDeveloper,
  type RemoteError,
  remoteErrorOf,
} from '../connection.error.js';
import { OVERSIZED } from '../transports/oversized.js';

/** A server's error may quote a whole query or stack. The start of it is what a model can use. */
const MAX_ERROR_LENGTH = 2000;
/** The code of the 2025 revisions for an unknown URI. Later ones use that for invalid parameters. */
const RESOURCE_NOT_FOUND = -32002;

/** What a caller is told when a remote call brings no result. */
export function remoteFailure(error: unknown, call: Call): ToolError {
  if (call.failure) return call.failure;
  if (error instanceof ToolError) return error;
  const { displayName } = call.operation;
  const fault = connectionErrorOf(error);
  if (fault && fault.kind !== 'answered' && !isToolsOwn(fault)) return faultError(displayName, fault);

  const answer = remoteErrorOf(error);
  const { code } = answer ?? (isObject(error) ? error : {});
  const message = answer ? textOfError(answer) : messageOf(error);
  if (code === OVERSIZED) return resultTooLarge(call);
  if (code === 'INVALID_RESULT' || (/output schema/i.test(message) && /structured content/i.test(message))) {
    return maskFailure(error, call, 'INVALID_OUTPUT');
  }
  if (code === INVALID_PARAMS || (code === RESOURCE_NOT_FOUND && call.operation.kind !== 'tool')) {
    return new ToolError(`${displayName} was refused: ${message}`, {
      code: /tool.* not found|unknown tool|no tool named/i.test(message)
        ? 'TOOL_NOT_FOUND'
        : 'INVALID_ARGUMENTS',
      cause: error,
    });
  }
  // Only the server's own words are passed on. Any other error is the app's, or a dependency's.
  if (!answer) return maskFailure(error, call);
  call.runtime.log.warn(`${displayName} answered with error ${answer.code}: ${quote(answer.message)}`);
  return new ToolError(`${displayName} failed: ${message}`, { cause: error });
}

/** Whether an HTTP error is only the wrapping of the server's answer. The statuses left out mean more than that. */
function isToolsOwn({ kind, status, answer }: ConnectionError): boolean {
  return answer !== undefined && (status === 500 || status === 424 || (kind === 'refused' && status !== 429));
}

/** The message, with the details that some servers put in `data`, and the pages that error -32042 sends the user to. */
function textOfError({ message, data }: RemoteError): string {
  const asked: unknown[] = isObject(data) && Array.isArray(data.elicitations) ? data.elicitations : [];
  const pages = asked
    .slice(0, 5)
    .filter(isSpecType.ElicitRequestURLParams)
    .filter(({ url }) => /^https?:/i.test(url))
    .map((page) => `${cut(page.message, 200)} Ask the user to open ${page.url} and then call again.`);
  const text = typeof data === 'string' && !message.includes(data) ? `${message}: ${data}` : message;
  return [text, ...pages].map((part) => cut(part, MAX_ERROR_LENGTH)).join('\n');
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

function causeOf(fault: ConnectionError): Error {
  const explained = explainToDeveloper(fault);
  return explained === fault.message ? fault : new Error(explained);
}
