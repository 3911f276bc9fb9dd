import { IncomingMessage } from 'node:http';
import { isObject, isPlainObject, type JsonObject } from '../support/json.js';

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
