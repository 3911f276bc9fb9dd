import type { InternalCallOptions } from './call-origin.js';
import type { Call, OperationInfo } from './call.js';
import type { Caller } from './call.types.js';
import { callerIn } from './caller.js';
import { hasIdempotencyKey, withKey, withKeyForCall } from './idempotency-key.js';
import { originalOf } from './requests.js';

/** The options that a call runs with: its caller's token, and an `Idempotency-Key` that no other call has. */
export function forOneCall({ definition }: OperationInfo, options: InternalCallOptions): InternalCallOptions {
  const { request, auth } = callerIn(options);
  if (hasIdempotencyKey(request) && !hasRequestToItself(options))
    return { ...options, auth, request: withKeyForCall(request, definition.name) };
  return auth === options.auth ? options : { ...options, auth };
}

/** The options of a pass through the guards. It can neither end the request that it is made for nor use up its key. */
export function forCheck(options: InternalCallOptions, isCounted: boolean): InternalCallOptions {
  const { request, auth, skipGuards } = callerIn(options);
  const { mcpRequest: from, signal, isForClient } = options;
  return {
    request: hasIdempotencyKey(request) ? withKey(request) : request,
    auth,
    skipGuards,
    signal,
    isForClient,
    isCheck: true,
    isCounted,
    mcpRequest: from && {
      via: from.via,
      client: from.client,
      get mcp() {
        return from.mcp;
      },
    },
  };
}

/** What is known of the request that has brought an answer. Another replica can tell only its scopes. */
interface Answerer {
  readonly request?: object;
  readonly scopes?: readonly string[];
}

/** By the request that was asked, which the calls that a call has made share with it. */
const answerers = new WeakMap<object, Answerer>();

export function noteAnswerer({ request }: Caller, answerer: Answerer): void {
  if (request) answerers.set(originalOf(request as object), answerer);
}

/** The options with which a call's caller is checked again. The request that was asked has its session and user of then. */
export function afterAnswer({ options, signal }: Call): InternalCallOptions {
  const { request = options.request as object | undefined, scopes: held } =
    answerers.get(originalOf((options.request ?? {}) as object)) ?? {};
  const { auth } = options;
  const scopes = held && auth?.scopes.filter((scope) => held.includes(scope));
  return { ...options, signal, request, auth: auth && scopes ? { ...auth, scopes } : auth };
}

/** An origin makes one call for its request, unless that is a batch. */
function hasRequestToItself({ origin, request }: InternalCallOptions): boolean {
  return origin !== undefined && !Array.isArray(request.body);
}
