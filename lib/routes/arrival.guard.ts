import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { Caller } from '../call/call.types.js';
import { ROUTES_ONLY } from '../method/pipeline/suppliers.js';
import type { JsonObject } from '../support/json.js';
import type { QueryString } from './query-string.js';
import type { Route } from './route.js';

export const JOURNEY = Symbol('the route that a tool call is meant for');

/** Where the request of a tool call is meant to go, and where it has got to. */
export interface Journey {
  readonly route: Route;
  readonly query: QueryString;
  readonly auth: Caller['auth'];
  /** The path values, if the router could part them wrongly. */
  readonly params?: Readonly<Record<string, string>>;
  outcome?: 'arrived' | 'diverted';
}

interface PlatformRequest {
  readonly [JOURNEY]?: Journey;
  readonly raw?: PlatformRequest;
  readonly params: JsonObject;
  readonly query: JsonObject;
  auth?: unknown;
}

/**
 * The first global guard of an app that has route tools. It lets every other request pass. Only the router knows
 * which handler a URL leads to, so this is where a call is stopped whose arguments have led it to another.
 */
export class ArrivalGuard implements CanActivate {
  readonly [ROUTES_ONLY] = true;

  canActivate(context: ExecutionContext): boolean {
    if (context.getType() !== 'http') return true;
    const request = context.getArgByIndex<PlatformRequest | undefined>(0);
    const journey = (request?.raw ?? request)?.[JOURNEY];
    // Once it has arrived, a `next()` is the handler's own doing.
    if (!request || !journey || journey.outcome === 'arrived') return true;

    journey.outcome = isMeant(journey, context, request) ? 'arrived' : 'diverted';
    if (journey.outcome === 'diverted') return false;
    // Fastify wraps Node's request in one of its own.
    if (journey.auth) request.auth ??= journey.auth;
    const query = journey.query.restore(() => request.query);
    // Express would parse the URL again at every read.
    if (query) Reflect.defineProperty(request, 'query', { value: query, writable: true, configurable: true });
    return true;
  }
}

function isMeant(
  { route, params = {} }: Journey,
  context: ExecutionContext,
  request: PlatformRequest,
): boolean {
  const handler = context.getHandler();
  // A constructor may have bound the handler, or a tracing agent wrapped it.
  const isHandler = handler === route.handler || handler.name.replace(/^bound /, '') === route.key;
  return (
    isHandler &&
    context.getClass() === route.type &&
    Object.entries(params).every(([name, value]) => String(request.params[name]) === value)
  );
}
