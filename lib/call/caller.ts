import { IncomingMessage } from 'node:http';
import { isObject, isPlainObject, type JsonObject, toJsonText } from '../support/json.js';
import { ignore } from '../support/waiting.js';
import type { Caller } from './call.types.js';

/** Marks call options as being on somebody's behalf, also where that somebody has neither a request nor a token. */
export const FOR_CALLER = Symbol.for('nestjs-mcp-tools.for-caller');

/** The caller in some options. A verified token in `request.auth` counts as its `auth`. */
export function callerIn({ request, auth, skipGuards }: Caller): Caller {
  return { request, auth: auth ?? asAuthInfo(peek(request, 'auth')), skipGuards };
}

/** A call that names no caller is the app's own. */
export function namesCaller(options: Caller = {}): boolean {
  return options.request !== undefined || options.auth !== undefined || FOR_CALLER in options;
}

/** A verified token that other code has left for us, known by its shape. */
export function asAuthInfo(value: unknown): Caller['auth'] {
  return isObject(value) && Array.isArray(value.scopes) ? (value as unknown as Caller['auth']) : undefined;
}

const ORIGINAL = Symbol.for('nestjs-mcp-tools.original-request');

/** What Node, the platforms, their body parsers and Passport put on every request. */
const OF_THE_PLATFORM = new Set([
  ...Object.keys(new IncomingMessage(null as never)),
  ...[
    'headers',
    'headersDistinct',
    'params',
    'query',
    'body',
    'rawBody',
    '_body',
    'originalUrl',
    'ip',
    'ips',
  ],
  ...['res', 'next', 'route', 'baseUrl', '_parsedUrl', '_parsedOriginalUrl', 'parser', 'get', 'header'],
  ...['_eventsCount', '_passport', '_sessionManager', 'raw', 'log', 'hostname', 'protocol'],
  ...['login', 'logIn', 'logout', 'logOut', 'isAuthenticated', 'isUnauthenticated'],
]);

/**
 * A request for a caller that has none, or only parts of one, such as `{ user }`. It has no `ip`, so a guard
 * that trusts some addresses does not trust it.
 */
export function standInRequest(given: object = {}): object {
  const request = {
    method: 'POST',
    url: '/',
    originalUrl: '/',
    headers: {} as Record<string, unknown>,
    query: {},
    params: {},
    get: (name: string): unknown => request.headers[name.toLowerCase()],
    header: (name: string): unknown => request.get(name),
    ...given,
  };
  return request;
}

/** A request for one of many calls. Parts of one are copied, since guards write to it. A real one cannot be copied. */
export function requestForCall(given: object): object {
  return isPlainObject(given) ? standInRequest(given) : given;
}

/** Whether a property of a request is one that the app's middleware or guards have put there. */
export function isAdded(request: object, name: string): boolean {
  // Node's `client` is its socket, and an app may put its own in that place.
  return name === 'client' ? peek(request, name) !== peek(request, 'socket') : !OF_THE_PLATFORM.has(name);
}

/** Reads a property that a job's request may have left out, and would throw for. */
export function peek(request: unknown, name: string): unknown {
  try {
    return (request as JsonObject | undefined)?.[name];
  } catch {
    return undefined;
  }
}

/** The request behind one of `withValues`. */
export function originalOf(request: object): object {
  return (request as { [ORIGINAL]?: object })[ORIGINAL] ?? request;
}

/** The same request with some other values. Whatever is written to the rest of it reaches the request itself. */
export function withValues(request: object, values: JsonObject): object {
  const holderOf = (key: PropertyKey): object => (Object.hasOwn(values, key) ? values : request);
  return new Proxy(request, {
    get: (_request, key, view): unknown =>
      key === ORIGINAL ? originalOf(request) : Reflect.get(holderOf(key), key, view),
    set: (_request, key, value) => Reflect.set(holderOf(key), key, value),
    has: (_request, key) => key in holderOf(key),
    ownKeys: () => [...new Set([...Reflect.ownKeys(request), ...Object.keys(values)])],
    getOwnPropertyDescriptor: (_request, key) => Reflect.getOwnPropertyDescriptor(holderOf(key), key),
  });
}

/** A request as it would be if the middleware and guards that have run on `other` had run on it. */
export function withAdditionsOf(other: object, request: object): object {
  const added = additionsTo(other as JsonObject);
  // On Fastify, Nest's middleware gets Node's request.
  const { raw } = other as JsonObject;
  const addedToRaw = isObject(raw) && additionsTo(raw);
  if (addedToRaw)
    return withValues(request, { ...added, raw: withValues(Object(peek(request, 'raw')), addedToRaw) });
  return added ? withValues(request, added) : request;
}

function additionsTo(request: JsonObject): JsonObject | undefined {
  let added: JsonObject | undefined;
  // Fastify gives each request an `id` of its own.
  for (const name of Object.keys(request))
    if (name !== 'id' && isAdded(request, name) && (request[name] ?? null) !== null)
      (added ??= {})[name] = request[name];
  return added;
}

/** Where apps keep the id of a user, the likeliest first. */
export const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/** By request: how many passes through the guards are under way, and how to end the watch over its user. */
const watched = new WeakMap<object, { passes: number; end(): void }>();

export function idOf(user: unknown): unknown {
  return isObject(user) ? user[ID_FIELDS.find((name) => (peek(user, name) ?? '') !== '') ?? ''] : user;
}

/** Whether two values have one id, and differ in no text or number that both have, such as a tenant. */
export function isSameUser(one: unknown, other: unknown): boolean {
  if (!isObject(one) || !isObject(other)) return one === other;
  const differs = ([name, value]: [string, unknown]): boolean =>
    ['string', 'number'].includes(typeof value) && (peek(other, name) ?? value) !== value;
  return toJsonText(idOf(one)) === toJsonText(idOf(other)) && !Object.entries(one).some(differs);
}

/**
 * A guard that signs a user in again, as a global one does for each call, replaces `request.user`. That would drop what
 * later guards had added to it, and without its tenant a user would pass for another. So until the returned function is
 * called, a new object for the same user keeps the fields of the old one.
 */
export function keepUserFields(given: object): () => void {
  const request = originalOf(given) as JsonObject;
  if (!isObject(peek(request, 'user'))) return ignore;
  const watch = watched.get(request) ?? watchUser(request);
  watch.passes++;
  return () => void (--watch.passes === 0 && watch.end());
}

/** An accessor, and not a repair afterwards, since calls that run side by side share their request. */
function watchUser(request: JsonObject): { passes: number; end(): void } {
  let { user } = request;
  const isPlainField = Object.getOwnPropertyDescriptor(request, 'user')?.writable === true;
  const redefine = (descriptor: PropertyDescriptor): unknown =>
    isPlainField && Reflect.defineProperty(request, 'user', descriptor);
  redefine({ get: () => user, set: (next: unknown) => (user = withFieldsOf(user, next)) });
  const end = (): void => {
    watched.delete(request);
    redefine({ value: user, writable: true });
  };
  const watch = { passes: 0, end };
  watched.set(request, watch);
  return watch;
}

function withFieldsOf(old: unknown, user: unknown): unknown {
  if (!isObject(old) || !isObject(user)) return user;
  const lost = Object.entries(old).filter(([name]) => !(name in user));
  if (lost.length === 0 || idOf(user) === undefined || !isSameUser(old, user)) return user;
  // A copy, since the app may have the object from a cache.
  return Object.assign(Object.create(Reflect.getPrototypeOf(user)) as object, Object.fromEntries(lost), user);
}
