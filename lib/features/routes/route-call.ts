import type { ServerResponse } from 'node:http';
import type { CallHandler, CanActivate, ExecutionContext } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { NEVER, type Observable, tap } from 'rxjs';
import { addToken } from '../../call/app-credential.js';
import type { Caller } from '../../call/call.types.js';
import { passOnIdentity } from '../../call/identity.js';
import { ToolError } from '../../call/tool.error.js';
import type { Route } from '../../nest/controller-route.js';
import { whenAdapterIsSet } from '../../nest/first-middleware.js';
import { fastifyOf } from '../../nest/own-route.js';
import { ROUTES_ONLY } from '../../nest/pipeline/app-enhancers.js';
import { withoutExcluded } from '../../schema/dto/excluded-fields.js';
import type { JsonObject } from '../../support/json.js';
import { type QueryField, restoreQuery } from './route-query.js';

/** The key under which Node's request carries its `RouteCall`. */
export const ROUTE_CALL = Symbol('the route that a tool call is meant for');

/** One request that a tool call sends to its route: where it is meant to go, and how far it has got. */
export interface RouteCall {
  readonly route: Route;
  /** The arrays and objects in its query, for `restoreQuery`. */
  readonly structures: readonly QueryField[];
  /** Whom the request is made for. */
  readonly caller: Caller;
  /** Whether it only asks the guards, and must end before the handler runs. */
  readonly isCheck: boolean;
  /** The type of its body, if the route would run without that unless the app has parsed it. */
  readonly typeToParse?: string;
  /** The path values that the router must arrive at. Set only where it could split the path differently. */
  readonly params?: Readonly<Record<string, string>>;
  /** Called when the request has reached the route's guards. */
  onArrival(request: RouteRequest): void;
  /** Called when the request has passed the guards. */
  onAdmission(): void;
  /** Whether it has `arrived` at the route's guards, was `admitted` by them, or was `diverted` to another handler. */
  outcome?: 'arrived' | 'admitted' | 'diverted';
  /** What the route's pipes, handler or interceptors have thrown. Its filters keep that out of the response. */
  thrown?: unknown;
}

/** The request that a route gets: Node's, or on Fastify the one that wraps it. */
export interface RouteRequest {
  readonly [ROUTE_CALL]?: RouteCall;
  readonly raw?: RouteRequest;
  readonly params: JsonObject;
  readonly query: JsonObject;
  readonly body?: unknown;
  readonly session?: unknown;
  auth?: unknown;
}

/** Copies to a route's request what the headers do not say of the caller: its token, its user from `actAs`, and a job's identity. */
export function addCaller(request: { auth?: unknown; user?: unknown }, { caller }: RouteCall): void {
  if (caller.auth) addToken(request, caller.auth);
  passOnIdentity(caller.request, request as object);
}

/** `undefined` for a REST client's request. */
export function routeCallOf(request: RouteRequest | undefined): RouteCall | undefined {
  return (request?.raw ?? request)?.[ROUTE_CALL];
}

/** Adds the hook that completes Fastify's own request object. */
export function addFastifyHook(host: HttpAdapterHost): void {
  whenAdapterIsSet(host, (adapter) =>
    fastifyOf(adapter)?.addHook('onRequest', (request: RouteRequest, _reply: unknown, done: () => void) => {
      const routeCall = routeCallOf(request);
      if (routeCall) {
        addCaller(request, routeCall);
        restoreQuery(request.query, routeCall.structures);
      }
      done();
    }),
  );
}

/**
 * The first global guard of an app that has route tools. Only the router knows which handler a URL leads to, so this
 * stops a call whose arguments have led it to another one. REST requests pass.
 */
export class ArrivalGuard implements CanActivate {
  readonly [ROUTES_ONLY] = true;

  canActivate(context: ExecutionContext): boolean {
    if (context.getType() !== 'http') return true;
    const request = context.getArgByIndex<RouteRequest | undefined>(0);
    const routeCall = routeCallOf(request);
    // A request that was admitted comes here again only if its handler has called `next()`, which is its right.
    if (!request || !routeCall || routeCall.outcome === 'admitted') return true;

    routeCall.outcome = isIntendedHandler(routeCall, context, request) ? 'arrived' : 'diverted';
    if (routeCall.outcome === 'diverted') return false;
    routeCall.onArrival(request);
    return true;
  }
}

function isIntendedHandler(
  { route, params = {} }: RouteCall,
  context: ExecutionContext,
  request: RouteRequest,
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

/** The platform's response. Fastify's reply has Node's in `raw`. */
type Reply = ServerResponse & { raw?: ServerResponse } & Partial<
    Record<'send' | 'json', (body?: unknown) => unknown>
  >;

/** The status that ends a check. It is not 2xx, so no log or middleware takes the check for the action itself. */
const CHECK_STATUS = 428;

/**
 * The first interceptor of a route that is a tool, and so the first code to run once its guards have passed. It notes
 * that they have, and ends a request that was only a check. REST requests pass.
 */
export const ADMISSION = {
  [ROUTES_ONLY]: true,

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const request = context.getType() === 'http' ? context.getArgByIndex<RouteRequest>(0) : undefined;
    const routeCall = routeCallOf(request);
    if (routeCall?.outcome !== 'arrived') return next.handle();

    const reply = context.getArgByIndex<Reply>(1);
    const response = reply.raw ?? reply;
    // A guard has sent a response, which the caller gets as a refusal. So the handler must not run.
    if (response.headersSent) return NEVER;
    routeCall.outcome = 'admitted';
    routeCall.onAdmission();
    if (routeCall.typeToParse && request?.body === undefined) {
      throw (routeCall.thrown = new ToolError(
        `The route was not run. It declares ${routeCall.typeToParse}, for which the app has no body parser, so it would have got no body. The app has to add a parser, or correct @ApiConsumes.`,
      ));
    }
    if (!routeCall.isCheck) {
      sendWithoutExcluded(reply);
      return next.handle().pipe(tap({ error: (error: unknown) => (routeCall.thrown = error) }));
    }
    // End it through the platform, so that middleware and hooks release what they hold.
    response.statusCode = CHECK_STATUS;
    response.setHeader('cache-control', 'no-store');
    if (reply.raw) reply.send?.();
    else response.end();
    return NEVER;
  },
};

/** Removes `@Exclude()` fields from what a handler returns or sends itself, and from the body of an error. */
function sendWithoutExcluded(reply: Reply): void {
  const name = reply.raw ? 'send' : 'json';
  const send = reply[name];
  const sendRest = (body: unknown): unknown => send?.call(reply, withoutExcluded(body));
  reply[name] = sendRest;
}
