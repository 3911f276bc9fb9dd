import { INTERNAL_ERROR, SERVER_INFO_META_KEY } from '@modelcontextprotocol/client';
import { hasMoreValues } from '../../support/json-weight.js';
import { isObject, type JsonObject, parseJson, toJsonText, withoutNulls } from '../../support/json.js';

/** Takes secrets out of an error's text, which goes to the log. */
export type Hide = (text: string) => string;

const MAX_BATCH = 100;
/** Of what the SDK validates. It makes an issue for every bad value, and a million of those fill the heap. */
const MAX_VALUES = 10_000;

/**
 * Parses text that may be a message or a batch. Servers print banners and logs between their messages, and the
 * error that `JSON.parse` throws for each would cost far more than this look.
 */
export function parseMessage(text: string): unknown {
  if (!text.includes('"jsonrpc"')) return undefined;
  const trimmed = text.trim();
  return ['{}', '[]'].includes(`${trimmed[0]}${trimmed.at(-1)}`) ? parseJson(trimmed) : undefined;
}

/** The messages of a batch are handled in one go, so a flood of them is cut down to its responses and its end. */
export function withinBatchLimit(batch: unknown[]): unknown[] {
  if (batch.length <= MAX_BATCH) return batch;
  const messages = batch.filter(isObject);
  return [
    ...messages.filter(({ method }) => method).slice(-MAX_BATCH),
    ...messages.filter(({ method }) => !method).slice(0, MAX_BATCH),
  ];
}

/**
 * Normalizes a server's message or batch for the SDK. Some servers write `null` for an absent field. The SDK
 * silently drops such a message, so its call would wait until the timeout.
 */
export function tidyMessage(given: unknown, hide: Hide): unknown {
  if (Array.isArray(given))
    return withinBatchLimit(given).map((entry) => (isObject(entry) ? tidyMessage(entry, hide) : entry));
  if (!isObject(given) || given.jsonrpc !== '2.0') return given;
  const { jsonrpc, id, method, params, error, result } = given;
  if (method === 'notifications/progress' && isObject(params))
    return { jsonrpc, method, params: withoutNulls(params) };
  if (method) {
    const isKept = isObject(params) && !hasMoreValues(params, MAX_VALUES);
    return { jsonrpc, ...((id ?? null) !== null && { id }), method, ...(isKept && { params }) };
  }
  if (error) return { jsonrpc, id, error: tidyError(error, hide) };
  if (isObject(result) && hasTooManyValues(result))
    return {
      jsonrpc,
      id,
      error: { code: INTERNAL_ERROR, message: `The response has over ${MAX_VALUES} values.` },
    };
  if (result === null || isObject(result)) return { jsonrpc, id, result: tidyResult(result ?? {}) };
  return { jsonrpc, id, error: { code: INTERNAL_ERROR, message: 'The response has no result object.' } };
}

/** The `message` of a server's error, whatever it is. `String` throws for an object with a `toString` member. */
export function errorText(message: unknown): string {
  return typeof message === 'object' && message !== null ? 'The error has no text.' : String(message);
}

/** A list's tools and a call's data may be of any size. The SDK never looks into them. */
function hasTooManyValues(result: JsonObject): boolean {
  const { tools, content, structuredContent, _meta } = result;
  const info = isObject(_meta) ? _meta[SERVER_INFO_META_KEY] : undefined;
  return hasMoreValues([result, info], MAX_VALUES, [tools, content, structuredContent, _meta]);
}

function tidyError(error: unknown, hide: Hide): JsonObject {
  const { code, message = toJsonText(error), data } = isObject(error) ? error : ({} as JsonObject);
  return { code: Number.isInteger(code) ? code : INTERNAL_ERROR, message: hide(errorText(message)), data };
}

/** Only the handshake is tidied in depth. In any other result, a `null` further down is data. */
function tidyResult(result: JsonObject): JsonObject {
  if (result._meta === null) delete result._meta;
  if (typeof result.protocolVersion !== 'string') return result;
  const { serverInfo, ...rest } = withoutNulls(result);
  return { capabilities: {}, ...rest, serverInfo: { name: '', version: '', ...(serverInfo as object) } };
}
