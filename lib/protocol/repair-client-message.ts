import { CLIENT_CAPABILITIES_META_KEY } from '@modelcontextprotocol/server';
import { isObject, type JsonObject } from '../support/json.js';

/** The methods whose `arguments` are all strings. Those of any other are data, in which `null` may be a value. */
const TEXT_ARGUMENTS: unknown[] = ['prompts/get', 'completion/complete'];
/** The capabilities whose members are free-form objects, which the protocol does not look into. */
const FREE_FORM = ['experimental', 'extensions'];

/**
 * Repairs a client's message or batch in place. Many languages write `null` for an absent member, which the SDK would
 * refuse. A `null` stays wherever the protocol allows any value. An empty list becomes an object where one belongs.
 * This recurses, so check the message's depth first.
 */
export function repairClientMessage(body: unknown): void {
  if (Array.isArray(body)) body.filter(isObject).forEach(repairMessage);
  else if (isObject(body)) repairMessage(body);
}

function repairMessage(message: JsonObject): void {
  readEmptyListsAsObjects(message);
  const { id, method, params, result, error } = message;
  dropAtTopLevel(message);
  // Without its id, a request would pass for a notification, and its client would never learn what is wrong.
  if (id === null && typeof method === 'string' && !method.startsWith('notifications/')) message.id = null;
  if (result === null && !method && !error) message.result = {};
  // Capabilities are required, but `null` can only mean that there are none.
  if (method === 'initialize' && isObject(params) && params.capabilities === null) params.capabilities = {};
  if (isObject(params)) dropInObject(params, TEXT_ARGUMENTS.includes(method) ? undefined : params.arguments);
  if (isObject(result)) dropInObject(result);
}

/** `data` is a member to leave as it is. */
function dropInObject(object: JsonObject, data?: unknown): void {
  for (const key in object) {
    const value = object[key];
    if (key === '_meta' && isObject(value)) dropInMeta(value);
    else if (FREE_FORM.includes(key) && isObject(value)) dropAtTopLevel(value);
    else if (value === null || value !== data) dropInMember(object, key);
  }
}

/** Only in the members that the protocol defines. The others are the client's own data. */
function dropInMeta(meta: JsonObject): void {
  if (meta[CLIENT_CAPABILITIES_META_KEY] === null) meta[CLIENT_CAPABILITIES_META_KEY] = {};
  for (const key in meta)
    if (key === 'progressToken' || key.startsWith('io.modelcontextprotocol/')) dropInMember(meta, key);
}

function dropInMember(object: JsonObject, key: string): void {
  const value = object[key];
  if (typeof value !== 'object') return;
  if (value === null) delete object[key];
  else for (const item of Array.isArray(value) ? value : [value]) if (isObject(item)) dropInBlock(item);
}

/** In the result of sampling, the input and the structured result of a tool that the model used are data too. */
function dropInBlock(block: JsonObject): void {
  dropInObject(block, block.type === 'tool_use' ? block.input : block.structuredContent);
}

function dropAtTopLevel(object: JsonObject): void {
  for (const key in object) if (object[key] === null) delete object[key];
}

/** Turns `[]` into `{}` where the protocol wants an object. PHP and Lua have one value for both, and write a list. */
function readEmptyListsAsObjects(message: JsonObject): void {
  const params = objectAt(message, 'params');
  const result = objectAt(message, 'result');
  if (result && 'action' in result) objectAt(result, 'content');
  if (!params) return;
  objectAt(params, 'arguments');
  if (message.method === 'initialize') readCapability(params, 'capabilities');
  const meta = objectAt(params, '_meta');
  if (meta) readCapability(meta, CLIENT_CAPABILITIES_META_KEY);
}

function readCapability(holder: JsonObject, key: string): void {
  const capability = objectAt(holder, key) ?? {};
  for (const member in capability) (FREE_FORM.includes(key) ? objectAt : readCapability)(capability, member);
}

/** The object under `key`, after an empty list there has been replaced with one. */
function objectAt(holder: JsonObject, key: string): JsonObject | undefined {
  const value = holder[key];
  if (Array.isArray(value) && value.length === 0) return (holder[key] = {});
  return isObject(value) ? value : undefined;
}
