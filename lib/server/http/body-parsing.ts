import type { IncomingMessage } from 'node:http';
import { isJsonContentType } from '@modelcontextprotocol/server';
import type { HttpServer } from '@nestjs/common';
import { parseJson } from '../../support/json.js';
import { NOT_JSON, type Refusal, refusalText, requestTooLarge, WRONG_TYPE } from '../refusal.js';
import { type FastifyReply, JSON_TYPE } from './exchange.js';

const REFUSAL = Symbol('refusal');

type ExpressRequest = IncomingMessage & {
  body?: unknown;
  rawBody?: Buffer;
  _body?: boolean;
  [REFUSAL]?: Refusal;
};

type FastifyHook = (
  request: Pick<IncomingMessage, 'method' | 'headers'>,
  reply: unknown,
  done: () => void,
) => void;

interface FastifyRoute {
  url: string;
  onRequest?: FastifyHook | FastifyHook[];
  bodyLimit?: number;
  errorHandler?(
    error: Error & { code?: string; statusCode?: number },
    request: unknown,
    reply: FastifyReply,
  ): void;
}

/**
 * Gives the endpoints a body limit of their own, and leaves that of other routes alone. It must be called
 * before the app adds its own parsers and routes.
 */
export function installBodyParsing(
  adapter: HttpServer,
  isEndpoint: (path: string) => boolean,
  limit: number,
): void {
  if (adapter.getType() === 'fastify') {
    const fastify = adapter.getInstance() as {
      addHook(name: 'onRoute', hook: (route: FastifyRoute) => void): void;
    };
    fastify.addHook('onRoute', (route) => isEndpoint(route.url) && limitFastifyRoute(route, limit));
    return;
  }
  adapter.use(function mcpBodyParser(request: ExpressRequest, _response: unknown, next: () => void) {
    const wanted =
      request.method === 'POST' && request.readable && isEndpoint(request.url?.split('?', 1)[0] ?? '');
    if (wanted) readExpressBody(request, limit, next);
    else next();
  });
}

export function bodyRefusalOf(request: object): Refusal | undefined {
  return (request as ExpressRequest)[REFUSAL];
}

function limitFastifyRoute(route: FastifyRoute, limit: number): void {
  route.bodyLimit = limit;
  // Some clients send the header with every request, and Fastify would then miss the body of a DELETE.
  const dropIdleType: FastifyHook = ({ method, headers }, _reply, done) => {
    if (method === 'DELETE') delete headers['content-type'];
    done();
  };
  route.onRequest = [route.onRequest ?? [], dropIdleType].flat();
  route.errorHandler = (error, _request, reply) => {
    if (!error.code?.startsWith?.('FST_ERR_CTP_') && error.name !== 'SyntaxError') throw error;
    const refusal =
      error.statusCode === 413 ? requestTooLarge(limit) : error.statusCode === 415 ? WRONG_TYPE : NOT_JSON;
    // A client that is still sending would see a reset, not the reason, if the connection were closed.
    reply.removeHeader('connection').code(refusal.status).headers(JSON_TYPE).send(refusalText(refusal));
  };
}

/** A refusal is kept for the controller to send, so that it passes the app's middleware, CORS included. */
function readExpressBody(request: ExpressRequest, limit: number, next: () => void): void {
  const { headers } = request;
  const chunks: Buffer[] = [];
  let size = 0;

  const finish = (refusal?: Refusal): void => {
    request.off('data', onData).off('end', onEnd);
    // An app may use body-parser 1, which would otherwise read the ended stream again, and fail.
    request._body = true;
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
    else chunks.push(chunk);
  };
  const onEnd = (): void => {
    request.rawBody = Buffer.concat(chunks);
    request.body = parseJson(request.rawBody.toString().replace(/^\uFEFF/, ''));
    finish(request.body === undefined ? NOT_JSON : undefined);
  };

  if (
    !isJsonContentType(headers['content-type']) ||
    (headers['content-encoding'] ?? 'identity') !== 'identity'
  )
    finish(WRONG_TYPE);
  else if (Number(headers['content-length']) > limit) finish(requestTooLarge(limit));
  else request.on('data', onData).on('end', onEnd);
}
