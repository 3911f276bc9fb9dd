import { hash } from 'node:crypto';
import type { ServerContext } from '@modelcontextprotocol/server';
import type { JsonObject } from '../support/json.js';
import type { Caller, CallOptions } from './call.types.js';
import { callerIn, originalOf, withValues } from './caller.js';
import type { Arrival, Deadlines } from './runtime.js';
import type { ToolError } from './tool.error.js';

/** A running call, as whoever has started it can end it. */
export interface CallHandle {
  abort(error: ToolError): void;
  cancel(reason?: unknown): void;
}

/** What has started a call and owns its request, as an MCP request or a worker does. The app's own calls have none. */
export interface CallOrigin {
  /** In place of the tool's and the app's. */
  readonly deadlines?: Deadlines;
  /** Each answer to a question comes in a request that has passed the scopes and guards. */
  readonly checksAnswers?: boolean;
  /** Hands over the call, to be aborted directly: an `AbortSignal` costs more than a whole simple call. */
  attach(call: CallHandle): void;
  /** The call is over, even if it never settles. */
  onEnded?(): void;
  /** Runs a part of the call that starts in a clean async context, and gives it the origin's own stores back. */
  enter?(work: () => void): void;
}

/** The MCP request behind a call. */
export interface McpRequestHandle extends Arrival {
  readonly mcp: ServerContext;
  /** The request's `_meta`, which is cheaper to get than `mcp`. */
  readonly meta?: object;
  /** Why the client cannot be asked a question, if it cannot. */
  readonly whyNoQuestions?: string;
  /** Names work that a step has begun and must not begin twice. A call that starts again with an answer still has it. */
  checkpoint?: string;
  /** Whether both sides support the protocol extension with this id. */
  supports?(extension: string): boolean;
}

/** Call options with what only this package says of where a call comes from. */
export interface InternalCallOptions extends CallOptions {
  origin?: CallOrigin;
  mcpRequest?: McpRequestHandle;
  /** An MCP client is behind the call, though no request of ours is, as with a bridge to another server. */
  isForClient?: boolean;
  /** The call only asks the scopes and guards. */
  isCheck?: boolean;
  /** A rate limit has nothing to count, because this is no call, or one that it has counted before. */
  isCounted?: boolean;
}

/** The options that a call runs with: its caller's token, and an `Idempotency-Key` that no other call has. */
export function forOneCall(name: string, options: InternalCallOptions): InternalCallOptions {
  const { request, auth } = callerIn(options);
  if (hasIdempotencyKey(request) && !hasRequestToItself(options))
    return { ...options, auth, request: withKeyForCall(request, name) };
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
export function afterAnswer(options: InternalCallOptions, signal: AbortSignal): InternalCallOptions {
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

export const IDEMPOTENCY_KEY = 'idempotency-key';

interface Request {
  readonly headers?: JsonObject;
  readonly raw?: Request;
  get?(name: string): unknown;
}

/** How often each tool has been called for a request. By its headers, which callers also pass on alone. */
const callCounts = new WeakMap<object, Map<string, number>>();

export function hasIdempotencyKey(request: Request | undefined): request is Request {
  return request?.headers !== undefined && keyNameIn(request.headers) !== undefined;
}

/**
 * The request for one of the calls that are made for it. With the same key, the second call would pass for a retry of
 * the first. A retried request makes its calls in the same order, and so gives each the key that it had before.
 */
function withKeyForCall(request: Request, tool: string): object {
  const headers = request.headers as JsonObject;
  const counted = request.raw?.headers ?? headers;
  const counts = callCounts.get(counted) ?? new Map<string, number>();
  const position = counts.get(tool) ?? 0;
  callCounts.set(counted, counts.set(tool, position + 1));
  const hex = hash('sha256', JSON.stringify([headers[keyNameIn(headers) as string], tool, position]));
  // In the form of a UUID of version 4, since many routes take no other.
  return withKey(request, hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5'));
}

/** Without `key`, the request has none. */
function withKey(request: Request, key?: string): object {
  const headers = { ...request.headers };
  delete headers[keyNameIn(headers) ?? IDEMPOTENCY_KEY];
  if (key) headers[IDEMPOTENCY_KEY] = key;
  const get = (name: string): unknown => (name.toLowerCase() === IDEMPOTENCY_KEY ? key : request.get?.(name));
  return withValues(request, {
    headers,
    ...(request.raw && { raw: withValues(request.raw, { headers }) }),
    ...(request.get && { get, header: get }),
  });
}

/** Node gives names in lower case, and headers that are written by hand may have the usual one. */
function keyNameIn(headers: JsonObject | null): string | undefined {
  if (headers?.[IDEMPOTENCY_KEY] !== undefined) return IDEMPOTENCY_KEY;
  return headers?.['Idempotency-Key'] === undefined ? undefined : 'Idempotency-Key';
}
