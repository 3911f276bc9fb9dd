import {
  INVALID_PARAMS,
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  type RequestId,
} from '@modelcontextprotocol/client';
import { isObject, parseJson } from '../../support/json.js';
import { ConnectionError, connectionErrorOf } from '../connection.error.js';

/** All that servers say of a session that they do not know. A tool's own error has other words too. */
const SESSION_WORDS = new Set(
  `a active an bad been error expired for found has header id initialized invalid is mcp missing no not or provided
  request required server session sessionid terminated the transport unknown valid`.split(/\s+/),
);

/**
 * The error to report for a failed POST. Only a session that the server does not know proves that nothing ran:
 * any other 404 or 400 may be the tool's own.
 */
export function refusalOf(error: unknown, inSession: boolean): unknown {
  const { status, message = '' } = connectionErrorOf(error) ?? {};
  const isStale = status === 400 ? wantsSession(bodyOf(error)) : status === 404 && inSession;
  return isStale ? new ConnectionError('unsent', message, { status }) : error;
}

/** The server's own answer to a request, where it came with an HTTP error status. */
export function objectionIn(error: unknown, id: RequestId, ofCall: boolean): JSONRPCMessage | undefined {
  const body = parseJson(bodyOf(error));
  if (!isObject(body) || body.id !== id || !isObject(body.error)) return undefined;
  const { code, message } = body.error;
  const mayHaveRun = ofCall && connectionErrorOf(error)?.status === 400 && Number.isInteger(code);
  if (code !== INVALID_PARAMS && code !== METHOD_NOT_FOUND && !mayHaveRun) return undefined;
  return { jsonrpc: '2.0', id, error: { code: code as number, message: String(message) } };
}

function wantsSession(body: string): boolean {
  const json = parseJson(body);
  const error = isObject(json) ? (json.error ?? json) : body;
  const text = String(isObject(error) ? error.message : error).toLowerCase();
  // What holds a digit is the session's id, or a status.
  const words = text
    .split(/[^\w-]+/)
    .flatMap((word) => (/\d/.test(word) ? [] : word.split('-').filter(Boolean)));
  return /session|not initialized/.test(text) && words.every((word) => SESSION_WORDS.has(word));
}

function bodyOf(error: unknown): string {
  if (!isObject(error)) return '';
  if (isObject(error.data)) return String(error.data.text);
  return String(error.message).replace(/^Error POSTing to endpoint.*?: /, '');
}
