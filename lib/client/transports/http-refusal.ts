import {
  INVALID_PARAMS,
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  type RequestId,
} from '@modelcontextprotocol/client';
import { isObject, parseJson } from '../../support/json.js';
import { ConnectionError, connectionErrorOf } from '../connection.error.js';
import { errorText } from './tidy-message.js';

const MAX_SESSION_ERROR_LENGTH = 1000;

/**
 * The words that servers use to reject an unknown session. An error with any other word may come from a tool that
 * ran, so it must not cause a retry.
 */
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
  const isStale = status === 400 ? isUnknownSessionError(bodyOf(error)) : status === 404 && inSession;
  return isStale ? new ConnectionError('unsent', message, { status }) : error;
}

/** The JSON-RPC error in the body of a failed POST, if it is the server's answer to the request `id`. */
export function errorResponseIn(
  error: unknown,
  id: RequestId,
  isToolCall: boolean,
): JSONRPCMessage | undefined {
  const body = parseJson(bodyOf(error));
  if (!isObject(body) || body.id !== id || !isObject(body.error)) return undefined;
  const { code, message } = body.error;
  const mayHaveRun = isToolCall && connectionErrorOf(error)?.status === 400 && Number.isInteger(code);
  if (code !== INVALID_PARAMS && code !== METHOD_NOT_FOUND && !mayHaveRun) return undefined;
  return { jsonrpc: '2.0', id, error: { code: code as number, message: errorText(message) } };
}

function isUnknownSessionError(body: string): boolean {
  const json = parseJson(body);
  const error = isObject(json) ? (json.error ?? json) : body;
  const text = errorText(isObject(error) ? error.message : error).toLowerCase();
  if (text.length > MAX_SESSION_ERROR_LENGTH) return false;
  // Words with a digit are skipped: they are a session id or a status code.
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
