import {
  INVALID_PARAMS,
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  type RequestId,
} from '@modelcontextprotocol/client';
import { errorText, tidyError } from '../../protocol/repair-server-message.js';
import { isObject, parseJson } from '../../support/json.js';
import { ConnectionError, connectionErrorOf, remoteErrorOf } from '../connection.error.js';
import { saysUnknownSession } from '../unknown-session.js';

/**
 * The error to report for a failed POST. It is `unsent` if the server says outright that it does not know the
 * session. Otherwise it carries the JSON-RPC error in the body, if that is the answer to the request `id`.
 */
export function refusalOf(error: unknown, inSession: boolean, id?: RequestId): unknown {
  const { kind, status, message = '' } = connectionErrorOf(error) ?? {};
  if (!kind || !status) return error;
  const text = bodyOf(error);
  const body = parseJson(text);
  const said = isObject(body) ? (body.error ?? body) : text;
  const isStale =
    status === 400
      ? saysUnknownSession(errorText(isObject(said) ? said.message : said))
      : status === 404 && inSession;
  if (isStale) return new ConnectionError('unsent', message, { status });
  const isAnswer = id !== undefined && isObject(body) && body.id === id && isObject(body.error);
  // The body has had its secrets hidden already.
  return isAnswer ? new ConnectionError(kind, message, { status, answer: tidyError(said, String) }) : error;
}

/** The response that a refusal stands for, if the SDK has to see it: the request was wrong, and not the connection. */
export function errorResponseIn(error: unknown, id: RequestId): JSONRPCMessage | undefined {
  const answer = remoteErrorOf(error);
  const isAboutRequest = answer?.code === INVALID_PARAMS || answer?.code === METHOD_NOT_FOUND;
  return isAboutRequest ? { jsonrpc: '2.0', id, error: answer } : undefined;
}

/** The error for a 429 that says when to come back. The SDK's own would drop that header. */
export function rateLimitOf({ status, headers }: Response): ConnectionError | undefined {
  const given = status === 429 ? headers.get('retry-after') : null;
  if (!given) return undefined;
  const asked = /^[\d.]+$/.test(given) ? Number(given) : (Date.parse(given) - Date.now()) / 1000;
  if (!Number.isFinite(asked)) return undefined;
  const seconds = Math.max(Math.ceil(asked), 0);
  return new ConnectionError('refused', `HTTP 429, retry after ${seconds} s`, {
    status,
    retryAfterMs: seconds * 1000,
  });
}

function bodyOf(error: unknown): string {
  if (!isObject(error)) return '';
  if (isObject(error.data)) return String(error.data.text);
  return String(error.message).replace(/^Error POSTing to endpoint.*?: /, '');
}
