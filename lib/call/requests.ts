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

/** The names of what the app's middleware and guards have put on a request. */
export function namesAddedTo(request: object): string[] {
  // Node's `client` is its socket, and an app may put its own in that place.
  const isPlatforms = (name: string): boolean =>
    name === 'client' ? peek(request, name) === peek(request, 'socket') : OF_THE_PLATFORM.has(name);
  return Object.getOwnPropertyNames(request).filter((name) => !isPlatforms(name));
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
  const [from, own] = [other as JsonObject, request as JsonObject];
  const added: JsonObject = {};
  // Fastify gives each request an `id` of its own.
  for (const name of namesAddedTo(from))
    if (name !== 'id' && (from[name] ?? null) !== null) added[name] = from[name];
  // On Fastify, Nest's middleware gets Node's request.
  if (isObject(from.raw) && namesAddedTo(from.raw).length > 0)
    added.raw = withAdditionsOf(from.raw, isObject(own.raw) ? own.raw : {});
  return Object.keys(added).length > 0 ? withValues(request, added) : request;
}
