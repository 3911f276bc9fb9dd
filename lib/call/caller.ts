import { IncomingMessage } from 'node:http';
import { isObject, isPlainObject, type JsonObject } from '../support/json.js';
import type { Caller } from './call.types.js';

// Who makes a call, and the request object that guards see for that caller.

/** Marks call options as made on somebody's behalf, even if that caller has neither a request nor a token. */
export const FOR_CALLER = Symbol.for('nestjs-mcp-tools.for-caller');

/** Picks the caller out of call options. A verified token in `request.auth` counts as its `auth`. */
export function callerIn({ request, auth, skipGuards }: Caller): Caller {
  return { request, auth: auth ?? asAuthInfo(peek(request, 'auth')), skipGuards };
}

/** Whether options name a caller. A call that names none is the app's own. */
export function namesCaller(options: Caller = {}): boolean {
  return options.request !== undefined || options.auth !== undefined || FOR_CALLER in options;
}

/** The value as an `AuthInfo`, if it has that shape. Other middleware may keep something else in `request.auth`. */
export function asAuthInfo(value: unknown): Caller['auth'] {
  return isObject(value) && Array.isArray(value.scopes) ? (value as unknown as Caller['auth']) : undefined;
}

const ORIGINAL = Symbol.for('nestjs-mcp-tools.original-request');

/** What Node, the platforms, their body parsers and Passport put on every request. */
const PLATFORM_PROPERTIES = new Set([
  ...Object.keys(new IncomingMessage(null as never)),
  ...['headers', 'headersDistinct', 'params', 'query', 'body', 'rawBody', '_body', 'originalUrl'],
  ...['res', 'next', 'route', 'baseUrl', '_parsedUrl', '_parsedOriginalUrl', 'parser', 'get', 'header'],
  ...['_eventsCount', '_passport', '_sessionManager', 'raw', 'log', 'hostname', 'protocol', 'ip', 'ips'],
  ...['login', 'logIn', 'logout', 'logOut', 'isAuthenticated', 'isUnauthenticated'],
]);

/** A request for a caller with none, or only parts such as `{ user }`. It has no `ip` that a guard could trust. */
export function syntheticRequest(given: object = {}): object {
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

/** The request for one of several calls. A plain object is copied, as guards write to it. A real request cannot be. */
export function requestForCall(given: object): object {
  return isPlainObject(given) ? syntheticRequest(given) : given;
}

/** Whether a property of a request is one that the app's middleware or guards have put there. */
export function isAdded(request: object, name: string): boolean {
  // Node sets `client` to the socket, but an app may overwrite it with a value of its own.
  return name === 'client' ? peek(request, name) !== peek(request, 'socket') : !PLATFORM_PROPERTIES.has(name);
}

/** Reads a property without throwing. A stored copy of a request throws for the properties that it has left out. */
export function peek(request: unknown, name: string): unknown {
  try {
    return (request as JsonObject | undefined)?.[name];
  } catch {
    return undefined;
  }
}

/** The real request behind a view that `withValues` has made. Any other request is returned as it is. */
export function originalOf(request: object): object {
  return (request as { [ORIGINAL]?: object })[ORIGINAL] ?? request;
}

/** A view of a request with some properties replaced. A write to any other property reaches the request itself. */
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

/** A view of `request` with the properties that the app's middleware and guards have added to `other`. */
export function withAdditionsOf(other: object, request: object): object {
  const added = additionsTo(other as JsonObject);
  // On Fastify, Nest's middleware writes to Node's own request, which is `raw`.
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
