import type { IncomingMessage, ServerResponse } from 'node:http';
import { isJsonContentType } from '@modelcontextprotocol/server';
import type { HttpServer } from '@nestjs/common';
import { pathOf } from '../../nest/first-middleware.js';
import { fastifyOf } from '../../nest/own-route.js';
import { restoreClientIntegers } from '../../protocol/long-integers.js';
import { parseRounding } from '../../support/json.js';
import { mayHoldLongInteger, SHORTEST_LONG_INTEGER } from '../../support/long-integers.js';
import { Share, type SharedLimit } from '../../support/shared-limit.js';
import { memoryOf } from '../../support/size.js';
import { ignore } from '../../support/waiting.js';
import {
  NOT_JSON,
  type Refusal,
  refusalText,
  requestTooLarge,
  TOO_MANY_BYTES,
  WRONG_TYPE,
} from '../refusal.js';
import { type FastifyReply, JSON_TYPE } from './exchange.js';
import { ensureClose, isClosed } from './response-close.js';
import { holderOf, type Sender } from './sender.js';

/** Where our Express parser leaves its refusal on the request. */
const REFUSAL = Symbol('refusal');

/** What our Express parser sets `_body` to. A property of its own would cost microseconds on an Express request. */
const READ_BY_US = Symbol('read by the MCP endpoint');

/** `limit` is the most bytes of one body, and `pool` the memory that all bodies share. */
interface BodyLimits {
  readonly limit: number;
  readonly pool: SharedLimit;
}

/** Stops Fastify's parser when `limits.maxPendingBytes` is used up. */
class NoRoom extends Error {}

type ExpressRequest = IncomingMessage & {
  /** What the router matches. It differs from `url` if that is absolute or, on `platform-node`, has escapes. */
  path?: string;
  body?: unknown;
  rawBody?: Buffer;
  _body?: unknown;
  [REFUSAL]?: Refusal;
};

type FastifyRequest = Pick<IncomingMessage, 'method' | 'headers'> & {
  raw: IncomingMessage;
  body?: unknown;
};
type FastifyError = Error & { code?: string; statusCode?: number };
type FastifyHook = (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void) => void;

interface FastifyRoute {
  url: string;
  onRequest?: FastifyHook | FastifyHook[];
  bodyLimit?: number;
  errorHandler?(error: FastifyError, request: unknown, reply: FastifyReply): void;
}

/** Gives only the endpoints a body limit of their own. Call it before the app adds its parsers and routes. */
export function installBodyParsing(
  adapter: HttpServer,
  isEndpoint: (path: string) => boolean,
  limits: BodyLimits,
): void {
  const fastify = fastifyOf(adapter);
  const onRoute = (route: FastifyRoute): unknown => isEndpoint(route.url) && limitFastifyRoute(route, limits);
  if (fastify) return fastify.addHook('onRoute', onRoute);
  adapter.use(function mcpBodyParser(request: ExpressRequest, response: ServerResponse, next: () => void) {
    const wanted =
      request.method === 'POST' && request.readable && isEndpoint(request.path ?? pathOf(request));
    if (wanted) readExpressBody(request, response, limits, next);
    else next();
  });
}

/** Why a request's body could not be read or kept, if so. */
export function bodyRefusalOf(request: { body?: unknown }): Refusal | undefined {
  const refusal = (request as ExpressRequest)[REFUSAL];
  if (refusal) return refusal;
  return PendingBody.of(request)?.hasRoomForParsed(request.body) === false ? TOO_MANY_BYTES : undefined;
}

/** False if the app's own parser has read a request's body, or has decompressed it, and so has rounded any long integer. */
export function isBodyExact(request: Sender & { raw?: unknown; _body?: unknown }): boolean {
  return request.raw ? !request.headers['content-encoding'] : request._body === READ_BY_US;
}

function limitFastifyRoute(route: FastifyRoute, { limit, pool }: BodyLimits): void {
  route.bodyLimit = limit;
  // Do everything in `onRequest`, since each further kind of Fastify hook makes every call slower.
  const onRequest: FastifyHook = (request, reply, done) => {
    // Some clients send `Content-Type` with every request, and Fastify would refuse such a DELETE for its empty body.
    if (request.method === 'DELETE') delete request.headers['content-type'];
    const pending = request.method === 'POST' ? PendingBody.start(pool, request, reply.raw) : undefined;
    if (pending) followFastifyParser(request, pending);
    if (request.method === 'POST' && !request.headers['content-encoding']) keepLongIntegers(request, limit);
    done();
  };
  route.onRequest = [route.onRequest ?? [], onRequest].flat();
  route.errorHandler = (error, _request, reply) => {
    const refusal = refusalFor(error, limit);
    if (!refusal) throw error;
    // A client that is still sending would see a reset, not the reason, if the connection were closed.
    reply
      .removeHeader('connection')
      .code(refusal.status)
      .headers({ ...JSON_TYPE, ...refusal.headers })
      .send(refusalText(refusal));
  };
}

/** Reads a body beside Fastify's parser, and puts back what that has rounded before any hook or guard sees it. */
function keepLongIntegers(request: FastifyRequest, limit: number): void {
  const chunks: (Buffer | string)[] = [];
  let size = 0;
  let last = '';
  // Unlike `on`, this does not start the stream before the parser listens.
  request.raw.prependListener('data', (chunk: Buffer | string) => {
    if ((size += chunk.length) > limit) return;
    chunks.push(chunk);
    last = last.slice(-SHORTEST_LONG_INTEGER) + chunk.toString();
    if (mayHoldLongInteger(last)) restoreWhenParsed(request, chunks);
  });
}

function restoreWhenParsed(request: FastifyRequest, chunks: (Buffer | string)[]): void {
  const set = (value: unknown): void => {
    const text = Buffer.concat(chunks.splice(0).map((chunk) => Buffer.from(chunk)))
      .toString()
      .trim();
    restoreClientIntegers(value, text);
    Object.defineProperty(request, 'body', { value, writable: true });
  };
  Object.defineProperty(request, 'body', { set, configurable: true, enumerable: true });
}

/**
 * Counts a body while Fastify's parser reads it. Our `data` listener is added only along with the parser's. Added
 * earlier, it would start the stream, and the parser would miss the first chunks.
 */
function followFastifyParser(request: FastifyRequest, pending: PendingBody): void {
  const { raw } = request;
  // An `error` event makes the parser stop. Destroying the stream would also close the socket that the refusal needs.
  const count = (chunk: Buffer): void => {
    if (!pending.hasRoomForChunk(chunk)) raw.removeAllListeners('data').emit('error', new NoRoom());
  };
  // `RequestGate` sends the refusal, after the guards. Drop the body now, or a slow guard would keep it in memory.
  const weigh = (): void => {
    // This lets go of the chunks that `keepLongIntegers` has kept.
    raw.removeAllListeners('data');
    if (request.body !== undefined && !pending.hasRoomForParsed(request.body)) request.body = undefined;
  };
  raw.on('newListener', function join(event) {
    if (event !== 'data') return;
    raw.off('newListener', join).on('data', count).on('error', ignore);
    // Listen for `end` only after the first chunk, so that the parser's listener runs before ours and sets the body.
    raw.once('data', () => raw.on('end', weigh));
  });
}

function refusalFor(error: FastifyError, limit: number): Refusal | undefined {
  if (error instanceof NoRoom) return TOO_MANY_BYTES;
  const { code, name, statusCode } = error;
  if (!code?.startsWith?.('FST_ERR_CTP_') && name !== 'SyntaxError') return undefined;
  return statusCode === 413 ? requestTooLarge(limit) : statusCode === 415 ? WRONG_TYPE : NOT_JSON;
}

/** Our JSON parser for Express. The controller sends its refusal, so that the app's middleware adds CORS headers. */
function readExpressBody(
  request: ExpressRequest,
  response: ServerResponse,
  { limit, pool }: BodyLimits,
  next: () => void,
): void {
  const { headers } = request;
  const pending = PendingBody.start(pool, request, response);
  const chunks: Buffer[] = [];
  let size = 0;

  const finish = (refusal?: Refusal): void => {
    request.off('data', onData).off('end', onEnd);
    // An app may use body-parser 1, which would otherwise read the ended stream again, and fail.
    request._body = READ_BY_US;
    if (refusal) {
      request[REFUSAL] = refusal;
      // Without a type, the app's own parsers leave the rest of the body alone.
      delete headers['content-type'];
      request.resume();
    }
    next();
  };
  const onData = (chunk: Buffer): void => {
    size += chunk.length;
    if (size > limit) finish(requestTooLarge(limit));
    else if (pending?.hasRoomForChunk(chunk) === false) finish(TOO_MANY_BYTES);
    else chunks.push(chunk);
  };
  const onEnd = (): void => {
    request.rawBody = Buffer.concat(chunks);
    const text = request.rawBody.toString().replace(/^\uFEFF/, '');
    const body = parseRounding(text);
    if (pending?.hasRoomForParsed(body) === false) return finish(TOO_MANY_BYTES);
    restoreClientIntegers(body, text);
    request.body = body;
    finish(body === undefined ? NOT_JSON : undefined);
  };

  if (
    !isJsonContentType(headers['content-type']) ||
    (headers['content-encoding'] ?? 'identity') !== 'identity'
  )
    finish(WRONG_TYPE);
  else if (Number(headers['content-length']) > limit) finish(requestTooLarge(limit));
  else request.on('data', onData).on('end', onEnd);
}

/** A body this small is not counted, since it takes less memory than its connection does. */
const SMALL_BYTES = 1024;

const bodies = new WeakMap<object, PendingBody>();

/** Counts a request's body against `limits.maxPendingBytes`, from its first byte until its response is over. */
export class PendingBody {
  /** The bytes that the parsed body takes. */
  memory = 0;
  private readonly share: Share;
  private received = 0;
  private fits?: boolean;

  private constructor(
    pool: SharedLimit,
    request: Sender,
    private readonly response: ServerResponse,
  ) {
    this.share = new Share(pool, holderOf(request));
    bodies.set(request, this);
    ensureClose(response);
    response.on('close', () => this.share.resize(0));
  }

  /** `undefined` for a body that is too small to count. */
  static start(pool: SharedLimit, request: Sender, response: ServerResponse): PendingBody | undefined {
    const isSmall = Number(request.headers['content-length']) <= SMALL_BYTES;
    return isSmall ? undefined : new PendingBody(pool, request, response);
  }

  static of(request: unknown): PendingBody | undefined {
    return bodies.get(request as object);
  }

  hasRoomForChunk(chunk: Buffer | string): boolean {
    return this.resize((this.received += chunk.length));
  }

  /** Counts the body at its parsed size, which may be far larger than its text. Later calls repeat the first answer. */
  hasRoomForParsed(body: unknown): boolean {
    return (this.fits ??= this.resize((this.memory = Math.max(this.received, memoryOf(body)))));
  }

  private resize(bytes: number): boolean {
    // Take no share for a closed response, since nothing would release it.
    if (isClosed(this.response) || this.received <= SMALL_BYTES) return true;
    if (this.share.tryResize(bytes)) return true;
    this.share.resize(0);
    return false;
  }
}
