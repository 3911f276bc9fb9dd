import { AsyncLocalStorage } from 'node:async_hooks';
import { isObject } from '../support/json.js';
import type { Caller } from './call.types.js';

// How a call learns which call has made it. Its options tell, if they are that call's context or have its request.

/** The key under which a context has the depth of its call. */
export const CALL_DEPTH = Symbol.for('nestjs-mcp-tools.call-depth');
/** The key under which a request holds the call that it belongs to. */
export const OUTER_CALL = Symbol.for('nestjs-mcp-tools.outer-call');

/** A call, as the calls that it makes see it. */
export interface OuterCall {
  /** 1 for a call that no other has made. */
  readonly depth: number;
  readonly isRunning: boolean;
  readonly signal: AbortSignal;
}

/** The places of a request that may have its call. A route's request has it on its socket. */
interface Request extends MayBeInCall {
  readonly body?: unknown;
  readonly socket?: MayBeInCall;
}

export interface MayBeInCall {
  [OUTER_CALL]?: OuterCall;
}

/** Notes which call a request is the only one of. The note is on its body, since adding to an Express request is slow. */
export function noteCallOf(request: Request, call: OuterCall): MayBeInCall | undefined {
  const { body } = request;
  const holder = isObject(body) ? body : request;
  // An app may have frozen the body, which then goes without.
  return Reflect.defineProperty(holder, OUTER_CALL, { value: call, writable: true }) ? holder : undefined;
}

/** The running call whose request this is. */
export function callOfRequest(caller: Caller): OuterCall | undefined {
  const request = caller.request as Request | undefined;
  const call =
    request &&
    (request[OUTER_CALL] ??
      (request.body as MayBeInCall | undefined)?.[OUTER_CALL] ??
      request.socket?.[OUTER_CALL]);
  return call?.isRunning ? call : undefined;
}

/** With this many calls running, some may be nested without their options saying so. */
export const SUSPICIOUS_COUNT = 2000;
const depths = new AsyncLocalStorage<number>();
let followed = 0;

/** The depth of the call that has made one with these options, or 0. */
export function outerDepthOf(options: Caller & { [CALL_DEPTH]?: number }): number {
  const told = Math.max(options[CALL_DEPTH] ?? 0, callOfRequest(options)?.depth ?? 0);
  return followed > 0 ? Math.max(told, depths.getStore() ?? 0) : told;
}

/**
 * Runs the work of one of the app's own calls. The async context would always tell how deep a call is, but it slows down
 * every promise of the app. So it is used only while very many calls run, as they soon do in an endless recursion.
 */
export function followingDepth<Value>(depth: number, work: () => Promise<Value>): Promise<Value> {
  followed++;
  return depths.run(depth, work).finally(() => --followed === 0 && depths.disable());
}
