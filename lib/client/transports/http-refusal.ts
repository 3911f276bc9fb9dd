import {
  INVALID_PARAMS,
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  type RequestId,
} from '@modelcontextprotocol/client';
import { isObject, parseJson } from '../../tool/json.js';
import { Fault, faultOf } from '../fault.js';

const WANTS_SESSION = /not initialized|session.?id|no valid session/i;

/**
 * The error to report for a failed POST. Only a session that the server does not know proves that nothing ran:
 * any other 404 or 400 may be the tool's own.
 */
export function refusalOf(error: unknown, inSession: boolean): unknown {
  const { status, message = '' } = faultOf(error) ?? {};
  const body = bodyOf(error);
  const isStale =
    status === 400
      ? WANTS_SESSION.test(body) || (inSession && /session/i.test(body))
      : status === 404 && inSession;
  return isStale ? new Fault('unsent', message, { status }) : error;
}

/** The server's objection to a request, where it came with an HTTP error status. */
export function objectionIn(error: unknown, id: RequestId): JSONRPCMessage | undefined {
  const body = parseJson(bodyOf(error));
  if (!isObject(body) || body.id !== id || !isObject(body.error)) return undefined;
  const { code, message } = body.error;
  if (code !== INVALID_PARAMS && code !== METHOD_NOT_FOUND) return undefined;
  return { jsonrpc: '2.0', id, error: { code, message: String(message) } };
}

function bodyOf(error: unknown): string {
  if (!isObject(error)) return '';
  return String(isObject(error.data) ? error.data.text : error.message);
}
