import type { ServerResponse } from 'node:http';
import type { CallHandler, CanActivate, ExecutionContext, NestInterceptor, Type } from '@nestjs/common';
import { NEVER, type Observable } from 'rxjs';
import type { Caller } from '../../call/call.types.js';
import { passOnJobCaller } from '../../call/identity.js';
import type { Route } from '../../nest/controller-route.js';
import { prependInterceptor } from '../../nest/nest-metadata.js';
import { ROUTES_ONLY } from '../../nest/pipeline/app-enhancers.js';
import { withoutExcluded } from '../../schema/excluded-fields.js';
import type { JsonObject } from '../../support/json.js';
import type { QueryString } from './query-string.js';

export const JOURNEY = Symbol('the route that a tool call is meant for');

/** Where the request of a tool call is meant to go, and where it has got to. */
export interface Journey {
  readonly route: Route;
  readonly query: QueryString;
  /** Whom the request is made for. */
  readonly caller: Caller;
  /** It is to end once it has passed the route's guards. */
  readonly isCheck: boolean;
  /** The path values, if the router could part them wrongly. */
  readonly params?: Readonly<Record<string, string>>;
  /** It is told when the request has reached the route's guards. */
  onArrival(request: RouteRequest): void;
  /** It is told when the request has passed them. */
  onAdmission(): void;
  outcome?: 'arrived' | 'admitted' | 'diverted';
}

/** Node's request, or on Fastify the one that wraps it. */
export interface RouteRequest {
  readonly [JOURNEY]?: Journey;
  readonly raw?: RouteRequest;
  readonly params: JsonObject;
  readonly query: JsonObject;
  readonly session?: unknown;
  auth?: unknown;
}

/** Gives a route's request what it needs of its caller besides the headers. */
export function addCaller(request: { auth?: unknown }, { caller }: Journey): void {
  if (caller.auth) request.auth ??= caller.auth;
  passOnJobCaller(caller.request, request as object);
}

/** `undefined` for a REST client's request. */
export function journeyOf(request: RouteRequest | undefined): Journey | undefined {
  return (request?.raw ?? request)?.[JOURNEY];
}

/**
 * The first global guard of an app that has route tools. It lets every other request pass. Only the router knows
 * which handler a URL leads to, so this is where a call is stopped whose arguments have led it to another.
 */
export class ArrivalGuard implements CanActivate {
  readonly [ROUTES_ONLY] = true;

  canActivate(context: ExecutionContext): boolean {
    if (context.getType() !== 'http') return true;
    const request = context.getArgByIndex<RouteRequest | undefined>(0);
    const journey = journeyOf(request);
    // Once it has been let in, a `next()` is the handler's own doing.
    if (!request || !journey || journey.outcome === 'admitted') return true;

    journey.outcome = isMeant(journey, context, request) ? 'arrived' : 'diverted';
    if (journey.outcome === 'diverted') return false;
    journey.onArrival(request);
    return true;
  }
}

function isMeant({ route, params = {} }: Journey, context: ExecutionContext, request: RouteRequest): boolean {
  const handler = context.getHandler();
  // A constructor may have bound the handler, or a tracing agent wrapped it.
  const isHandler = handler === route.handler || handler.name.replace(/^bound /, '') === route.key;
  return (
    isHandler &&
    context.getClass() === route.type &&
    Object.entries(params).every(([name, value]) => String(request.params[name]) === value)
  );
}

/** Fastify's holds Node's response. */
type Reply = ServerResponse & { raw?: ServerResponse } & Partial<
    Record<'send' | 'json', (body?: unknown) => unknown>
  >;

/** "Precondition Required". It is no success, so no log or middleware takes a check for the action itself. */
const CHECK_STATUS = 428;

/**
 * The first interceptor of a route that is a tool, and so the first code to run once its guards have passed. It lets
 * every other request through.
 */
export const ADMISSION: NestInterceptor & { [ROUTES_ONLY]: true } = {
  [ROUTES_ONLY]: true,

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const request = context.getType() === 'http' ? context.getArgByIndex<RouteRequest>(0) : undefined;
    const journey = journeyOf(request);
    if (journey?.outcome !== 'arrived') return next.handle();

    const reply = context.getArgByIndex<Reply>(1);
    const response = reply.raw ?? reply;
    // A guard has answered, and the caller is told of a refusal, so the handler must not act after all.
    if (response.headersSent) return NEVER;
    journey.outcome = 'admitted';
    journey.onAdmission();
    if (!journey.isCheck) return (sendWithoutExcluded(reply), next.handle());
    // Through the platform, so that a middleware or a hook that holds something lets go of it.
    response.statusCode = CHECK_STATUS;
    response.setHeader('cache-control', 'no-store');
    if (reply.raw) reply.send?.();
    else response.end();
    return NEVER;
  },
};

/** Covers what a handler returns, what it sends itself, and the body of an error. */
function sendWithoutExcluded(reply: Reply): void {
  const name = reply.raw ? 'send' : 'json';
  const send = reply[name];
  const sendRest = (body: unknown): unknown => send?.call(reply, withoutExcluded(body));
  reply[name] = sendRest;
}

/**
 * Puts `ADMISSION` ahead of a controller's own interceptors, for an app that has no global ones. On a handler it could
 * be lost, since a constructor may replace that with a bound copy.
 */
export function interceptFirst(controller: Type): void {
  prependInterceptor(controller, ADMISSION);
}
