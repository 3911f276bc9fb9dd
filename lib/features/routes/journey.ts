import type { Caller } from '../../call/call.types.js';
import { passOnJobCaller } from '../../call/identity.js';
import type { JsonObject } from '../../support/json.js';
import type { QueryString } from './query-string.js';
import type { Route } from './route.js';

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
  onArrival(request: PlatformRequest): void;
  /** It is told when the request has passed them. */
  onAdmission(): void;
  outcome?: 'arrived' | 'admitted' | 'diverted';
}

/** Node's request, or on Fastify the one that wraps it. */
export interface PlatformRequest {
  readonly [JOURNEY]?: Journey;
  readonly raw?: PlatformRequest;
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
export function journeyOf(request: PlatformRequest | undefined): Journey | undefined {
  return (request?.raw ?? request)?.[JOURNEY];
}
