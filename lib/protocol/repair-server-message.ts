import { INTERNAL_ERROR, isSpecType, SERVER_INFO_META_KEY } from '@modelcontextprotocol/client';
import { attempt } from '../support/errors.js';
import { isObject, type JsonObject, parseRounding, toJsonText, withoutNulls } from '../support/json.js';
import { hasMoreValues } from '../support/size.js';
import { withServerIntegers } from './long-integers.js';

/** Takes secrets out of an error's text, which goes to the log and to the caller. */
export type Hide = (text: string) => string;

const MAX_BATCH = 100;
/** The most values that the SDK gets to validate. It makes an issue for each bad one, and a million fill the heap. */
const MAX_VALUES = 10_000;
const MAX_DEPTH = 200;
/** No secret is hidden in these members. A secret header may have the same text, such as `application/json`. */
const PROTOCOL_WORDS = ['type', 'mimeType', 'resultType', 'status', 'taskId'];
/** Where the results about resources and prompts have their data. */
export const CONTENT_MEMBERS = ['resources', 'resourceTemplates', 'contents', 'prompts', 'messages'];
/** The members of a result that the SDK never looks into. They may be of any size, and a `null` in them is data. */
const DATA_MEMBERS = ['tools', 'content', 'structuredContent', 'result', '_meta', ...CONTENT_MEMBERS];

/** Parses a message or a batch. Servers also print banners and logs, and a thrown error for each would be slow. */
export function parseMessage(text: string): unknown {
  if (!text.includes('"jsonrpc"')) return undefined;
  const trimmed = text.trim();
  const body = ['{}', '[]'].includes(`${trimmed[0]}${trimmed.at(-1)}`) ? parseRounding(trimmed) : undefined;
  // It throws for data that nests too deeply, which fails its call later.
  return body && (attempt(() => withServerIntegers(body, trimmed)) ?? body);
}

/** A batch is handled without a pause, so a huge one is cut to its last requests and its first responses. */
export function withinBatchLimit(batch: unknown[]): unknown[] {
  if (batch.length <= MAX_BATCH) return batch;
  const messages = batch.filter(isObject);
  return [
    ...messages.filter(({ method }) => method).slice(-MAX_BATCH),
    ...messages.filter(({ method }) => !method).slice(0, MAX_BATCH),
  ];
}

/** Some servers write `null` for an absent field. The SDK would drop such a message, and its call would time out. */
export function repairServerMessage(given: unknown, hide: Hide): unknown {
  if (Array.isArray(given))
    return withinBatchLimit(given).map((entry) =>
      isObject(entry) ? repairServerMessage(entry, hide) : entry,
    );
  if (!isObject(given) || given.jsonrpc !== '2.0') return given;
  const { jsonrpc, id, method, params, error, result } = given;
  if (method) {
    const kept = isObject(params) && !hasMoreValues(params, MAX_VALUES) && { params: withoutNulls(params) };
    return { jsonrpc, ...((id ?? null) !== null && { id }), method, ...kept };
  }
  if (error) return { jsonrpc, id: id ?? undefined, error: repairError(error, hide) };
  if (result !== null && !isObject(result)) return errorResponse(id, 'The response has no result object.');
  if (result && hasTooManyValues(result))
    return errorResponse(id, `The response has over ${MAX_VALUES} values.`);
  return { jsonrpc, id, result: tidyResult(withoutSecretsIfFailed(result ?? {}, hide)) };
}

function errorResponse(id: unknown, message: string): JsonObject {
  return { jsonrpc: '2.0', id, error: { code: INTERNAL_ERROR, message } };
}

/** The `message` of a server's error, whatever it is. `String` throws for an object with a `toString` member. */
export function errorText(message: unknown): string {
  return typeof message === 'object' && message !== null ? 'The error has no text.' : String(message);
}

function hasTooManyValues(result: JsonObject): boolean {
  const info = isObject(result._meta) ? result._meta[SERVER_INFO_META_KEY] : undefined;
  const data = DATA_MEMBERS.map((member) => result[member]);
  return hasMoreValues([result, info], MAX_VALUES, data);
}

/** Makes a valid JSON-RPC error, without secrets, of whatever a server has sent as one. */
export function repairError(error: unknown, hide: Hide): { code: number; message: string; data?: unknown } {
  const { code, message = toJsonText(error), data } = isObject(error) ? error : ({} as JsonObject);
  return {
    code: Number.isInteger(code) ? (code as number) : INTERNAL_ERROR,
    message: hide(errorText(message)),
    data: tidyErrorData(data, hide),
  };
}

/** Hides secrets in the parts that a caller is shown: a text, or the pages that error -32042 sends the user to. */
function tidyErrorData(data: unknown, hide: Hide): unknown {
  const hidden = (value: unknown): unknown => (typeof value === 'string' ? hide(value) : value);
  if (!isObject(data) || !Array.isArray(data.elicitations)) return hidden(data);
  const pages = data.elicitations.slice(0, MAX_BATCH).filter(isObject);
  return {
    ...data,
    elicitations: pages.map((page) => ({ ...page, message: hidden(page.message), url: hidden(page.url) })),
  };
}

/** An `isError` result, or a task that has one or has failed, often quotes the request with its credentials. */
function withoutSecretsIfFailed(result: JsonObject, hide: Hide): JsonObject {
  const isError = (value: unknown): boolean =>
    isObject(value) && (value.isError === true || value.isError === 'true');
  const hasFailed =
    isError(result) || isError(result.result) || result.status === 'failed' || result.status === 'cancelled';
  return hasFailed ? (hideWithin(result, hide, MAX_DEPTH) as JsonObject) : result;
}

function hideWithin(value: unknown, hide: Hide, depth: number): unknown {
  if (typeof value === 'string') return hide(value);
  if (typeof value !== 'object' || value === null) return value;
  if (depth === 0) return '[nested too deeply]';
  const holder = value as JsonObject;
  for (const key of Object.keys(holder))
    if (!PROTOCOL_WORDS.includes(key)) holder[key] = hideWithin(holder[key], hide, depth - 1);
  return value;
}

function tidyResult(result: JsonObject): JsonObject {
  for (const member in result) {
    const value = result[member];
    if (value === null) delete result[member];
    else if (isObject(value) && !DATA_MEMBERS.includes(member)) result[member] = withoutNulls(value);
  }
  return tidyHandshake(result);
}

/**
 * Repairs what a server says about itself in a result, above all in that of `initialize` or `server/discover`. The
 * SDK would refuse the connection for one odd member, even of a feature that is never used.
 */
function tidyHandshake(result: JsonObject): JsonObject {
  const { _meta: meta, protocolVersion, supportedVersions } = result;
  if (isObject(meta) && SERVER_INFO_META_KEY in meta)
    meta[SERVER_INFO_META_KEY] = readServerInfo(meta[SERVER_INFO_META_KEY]);
  const isLegacy = typeof protocolVersion === 'string';
  if (isLegacy) result.serverInfo = readServerInfo(result.serverInfo);
  if (isLegacy || Array.isArray(supportedVersions))
    result.capabilities = readCapabilities(result.capabilities);
  return result;
}

function readServerInfo(given: unknown): JsonObject {
  if (isPlainInfo(given)) return given;
  const info = { name: '', version: '', ...(isObject(given) && withoutNulls(given)) };
  return isPlainInfo(info) || isSpecType.Implementation(info) ? info : { name: '', version: '' };
}

/** Every result of the 2026 era has the server's info, so the usual kind is spared the SDK's check. */
function isPlainInfo(info: unknown): info is JsonObject {
  return (
    isObject(info) &&
    'name' in info &&
    'version' in info &&
    !('icons' in info) &&
    Object.values(info).every((value) => typeof value === 'string')
  );
}

/** A capability in another shape, such as `true` or a list, counts as declared with no details. */
function readCapabilities(given: unknown): JsonObject {
  const declared = Object.entries(isObject(given) ? given : {}).filter(([, value]) => value);
  return Object.fromEntries(
    declared.map(([name, value]) => [name, isSpecType.ServerCapabilities({ [name]: value }) ? value : {}]),
  );
}
