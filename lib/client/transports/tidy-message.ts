import { INTERNAL_ERROR } from '@modelcontextprotocol/client';
import { isObject, type JsonObject, parseJson, toJsonText, withoutNulls } from '../../support/json.js';

/** Takes secrets out of an error's text, which goes to the log. */
export type Hide = (text: string) => string;

/**
 * Normalizes a server's message or batch for the SDK. Some servers write `null` for an absent field. The SDK
 * silently drops such a message, so its call would wait until the timeout.
 */
export function tidyMessage(given: unknown, hide: Hide): unknown {
  if (Array.isArray(given)) return given.map((message) => tidyMessage(message, hide));
  if (!isObject(given) || given.jsonrpc !== '2.0') return given;
  const { jsonrpc, id, method, params, error, result } = given;
  if (method === 'notifications/progress' && isObject(params))
    return { jsonrpc, method, params: withoutNulls(params) };
  if (method)
    return { jsonrpc, ...((id ?? null) !== null && { id }), method, ...(isObject(params) && { params }) };
  if (error) return { jsonrpc, id, error: tidyError(error, hide) };
  if (result === null || isObject(result)) return { jsonrpc, id, result: tidyResult(result ?? {}) };
  return { jsonrpc, id, error: { code: INTERNAL_ERROR, message: 'The response has no result object.' } };
}

/** Applies `tidyMessage` to one line of an event stream. */
export function tidyEventLine(line: string, hide: Hide): string {
  const message = line.startsWith('data:') ? parseJson(line.slice('data:'.length)) : undefined;
  return isObject(message) ? `data: ${JSON.stringify(tidyMessage(message, hide))}` : line;
}

function tidyError(error: unknown, hide: Hide): JsonObject {
  const { code, message = toJsonText(error), data } = isObject(error) ? error : ({} as JsonObject);
  return { code: Number.isInteger(code) ? code : INTERNAL_ERROR, message: hide(String(message)), data };
}

/** Only the handshake is tidied in depth. In any other result, a `null` further down is data. */
function tidyResult(result: JsonObject): JsonObject {
  if (result._meta === null) delete result._meta;
  if (typeof result.protocolVersion !== 'string') return result;
  const { serverInfo, ...rest } = withoutNulls(result);
  return { capabilities: {}, ...rest, serverInfo: { name: '', version: '', ...(serverInfo as object) } };
}
