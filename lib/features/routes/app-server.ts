import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Writable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { HttpAdapterHost } from '@nestjs/core';
import { checkContextOf, contextOf } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ToolContext } from '../../call/call.types.js';
import { maxResultBytes, resultTooLarge } from '../../call/failure.js';
import { type MayBeInCall, OUTER_CALL } from '../../call/nesting.js';
import { ToolError } from '../../call/tool.error.js';
import { fastifyOf, unchanged, unknownAdapter, USE_KNOWN_ADAPTER } from '../../nest/own-route.js';
import { TOOL_CONTEXT } from '../../nest/pipeline/tool-execution-context.js';
import { type PlatformRouter, platformRouterOf } from '../../nest/platform-router.js';
import type { HttpResponse } from '../../rest/response-reader.js';
import { inCleanContext } from '../../support/async-context.js';
import { ChunkList } from '../../support/byte-streams.js';
import { nextTurn, shouldYield } from '../../support/event-loop.js';
import type { JsonObject } from '../../support/json.js';
import { addCaller, ROUTE_CALL, type RouteCall } from './route-call.js';
import { restoreQuery } from './route-query.js';

/** The app's HTTP server, as route tools enter it. It need not listen. */
export class AppServer {
  private ready?: Promise<unknown>;
  /** Set by `start`, unless the app has no HTTP server. */
  router!: PlatformRouter;

  constructor(private readonly host: HttpAdapterHost) {}

  get exists(): boolean {
    return Boolean(this.host.httpAdapter);
  }

  /** Allows calls. Call it from `onApplicationBootstrap`: before that, Nest has not added its error handlers. */
  start(): void {
    if (!this.exists) return;
    const adapter = this.host.httpAdapter;
    const unknown = unknownAdapter(adapter.getType());
    if (unknown) {
      throw new Error(
        `${unknown} @RouteTool cannot keep an argument from leading to another of its routes. ${USE_KNOWN_ADAPTER}, or write a @Tool.`,
      );
    }
    this.router = platformRouterOf(adapter);
  }

  /** Rejects with `NOT_READY` if the app has not started, or has no HTTP server. */
  async whenReady({ operation }: Call): Promise<void> {
    if (!this.router) {
      const why = this.exists
        ? 'the app is still starting. Call it from onApplicationBootstrap or later.'
        : 'this app has no HTTP server. Give bootstrapStdio a configure function that does all that main.ts does, or in a test use createNestApplication().';
      throw new ToolError(`${operation.displayName} is a route, and ${why}`, { code: 'NOT_READY' });
    }
    const fastify = fastifyOf(this.host.httpAdapter);
    if (fastify) await (this.ready ??= Promise.resolve(fastify.ready()));
  }

  /** Emits a request on the server, over a stub socket. On an abort, the route sees its client disconnect. */
  send(given: InnerRequest, call: Call): Promise<HttpResponse> {
    const server = this.host.httpAdapter.getHttpServer() as EventEmitter;
    const { Request, Response } = this.router;
    return new Promise((resolve, reject) => {
      let isFinished = false;
      const socket = new StubSocket(call.options.request as object | undefined, (cause) => {
        if (isFinished) return;
        reject(new Error('The route closed its response before the end.', { cause }));
        request.destroy(Object.assign(new Error('aborted'), { code: 'ECONNRESET' }));
      }) as unknown as Socket;
      (socket as MayBeInCall)[OUTER_CALL] = call;
      const request = fillRequest(new Request(socket), given);
      const response: ServerResponse & { [TOOL_CONTEXT]?: unknown } = new Response(request);
      const toolContext = (): ToolContext =>
        given.routeCall.isCheck ? checkContextOf(call) : contextOf(call);
      response[TOOL_CONTEXT] = toolContext;
      attach(response, socket);

      const fail = (error: unknown): void => {
        reject(error);
        socket.destroy();
      };
      const chunks = recordBody(response, maxResultBytes(call), () => fail(resultTooLarge(call)));
      response.on('finish', () => {
        isFinished = !socket.destroyed;
        if (!isFinished) return;
        if (endsShort(given.method, response, chunks.bytes))
          reject(
            new Error(`The route's response ended after ${chunks.bytes} bytes, short of its Content-Length.`),
          );
        resolve({
          status: response.statusCode,
          headers: response.getHeaders(),
          body: chunks.bytes > 0 ? (chunks.whole() as Buffer) : Buffer.alloc(0),
        });
        request.resume();
        // Destroying a stream inside its own write callback would create an error, whose stack trace is costly.
        process.nextTick(() => socket.destroy());
      });
      call.onAbort(fail);
      inContextFor(call, () => server.emit('request', request, response));
    });
  }
}

/** A request to a route, which never leaves the process. */
interface InnerRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body?: Buffer;
  readonly routeCall: RouteCall;
}

type Write = (this: ServerResponse, chunk?: unknown, ...rest: unknown[]) => unknown;

/**
 * The request of a client or a job starts in a clean async context, as a REST request does, so it joins no transaction
 * of the endpoint's. The app's own code keeps its context, in a scope that a middleware's `enterWith` cannot leave.
 */
function inContextFor({ options: { origin, mcpRequest, isForClient } }: Call, work: () => void): void {
  if (origin?.enter) inCleanContext(() => origin.enter?.(work));
  else if (mcpRequest || isForClient) inCleanContext(work);
  else new AsyncResource('McpRoute').runInAsyncScope(work);
}

function fillRequest(
  request: IncomingMessage & { [ROUTE_CALL]?: RouteCall; auth?: unknown },
  { method, url, headers, body, routeCall }: InnerRequest,
): IncomingMessage {
  request.httpVersion = '1.1';
  request.httpVersionMajor = request.httpVersionMinor = 1;
  request.method = method;
  request.url = url;
  request.headers = headers;
  // Node computes `headersDistinct` from a count that only its parser can set, so it is filled in here.
  const distinct = request.headersDistinct;
  for (const name in headers) {
    const value = headers[name] as string | string[];
    request.rawHeaders.push(name, String(value));
    distinct[name] = Array.isArray(value) ? value : [value];
  }
  if (body) request.push(body);
  request.complete = true;
  request.push(null);
  request[ROUTE_CALL] = routeCall;
  addCaller(request, routeCall);
  if (routeCall.structures.length > 0 && 'query' in request) restoreQueryOf(request, routeCall);
  return request;
}

/** Restores the query's arrays and objects: once on `platform-node`, and at each read on Express, which reparses. */
function restoreQueryOf(request: { query: unknown }, { structures }: RouteCall): void {
  const read = (): JsonObject =>
    restoreQuery(
      Reflect.get(Object.getPrototypeOf(request) as object, 'query', request) as JsonObject,
      structures,
    );
  if (read() !== request.query) Object.defineProperty(request, 'query', { get: read, configurable: true });
}

/** A REST client would take such a response for a broken one. */
function endsShort(method: string, response: ServerResponse, bytes: number): boolean {
  const hasBody = method !== 'HEAD' && response.statusCode !== 204 && response.statusCode !== 304;
  return hasBody && bytes < Number(response.getHeader('content-length'));
}

/** Connects a response to its socket, as Node's server does. */
function attach(response: ServerResponse, socket: Socket): void {
  response.assignSocket(socket);
  // Once any header has been set, `getHeaders` also reports those that are given to `writeHead`.
  response.setHeader('connection', 'close');
  socket.on('drain', () => {
    // Only Node's server can reset the response's own flag.
    Object.defineProperty(response, 'writableNeedDrain', {
      get: () => socket.writableNeedDrain,
      configurable: true,
    });
    response.emit('drain');
  });
}

/** Collects the body as it is after any middleware that wraps `write` and `end`, and before Node's chunk framing. */
function recordBody(response: ServerResponse, limit: number, onTooLarge: () => void): ChunkList {
  const chunks = new ChunkList();
  const recording = (write: Write): Write =>
    function (chunk, ...rest) {
      const isData = typeof chunk === 'string' || ArrayBuffer.isView(chunk);
      if (isData && !this.writableEnded && chunks.bytes <= limit) {
        const encoding = typeof rest[0] === 'string' ? (rest[0] as BufferEncoding) : undefined;
        // A copy, since the writer may use its buffer again.
        const bytes =
          typeof chunk === 'string' ? Buffer.from(chunk, encoding) : Buffer.from(chunk as Uint8Array);
        chunks.add(bytes);
        if (chunks.bytes > limit) onTooLarge();
      }
      return write.call(this, chunk, ...rest);
    };
  response.write = recording(response.write as Write) as never;
  response.end = recording(response.end as Write) as never;
  return chunks;
}

const READ_FROM_CALLER = [
  'remotePort',
  'remoteFamily',
  'localAddress',
  'localPort',
  'encrypted',
  'authorized',
] as const;
/** `setTimeout` is among them, since the call has a timeout of its own. */
const NO_OPS = ['setTimeout', 'setNoDelay', 'setKeepAlive', 'pause', 'resume'];

/** The socket of a request that never left the process. It reports the addresses of the caller's, and sends nothing. */
class StubSocket extends Writable {
  readonly remoteAddress?: string;
  private readonly real?: Partial<TLSSocket>;

  /** A caller with no connection has no address, unless it gives an `ip`. So it is never taken for localhost. */
  constructor(
    caller: { socket?: Partial<TLSSocket>; ip?: string } | undefined,
    private readonly onDestroyed: (error: Error | null) => void,
  ) {
    super({ decodeStrings: false });
    this.real = caller?.socket;
    this.remoteAddress = this.real ? this.real.remoteAddress : caller?.ip;
  }

  /** Body parsers skip a request whose socket is not readable, taking it for one that has been read. */
  get readable(): boolean {
    return !this.destroyed;
  }

  getPeerCertificate(detailed = false): object {
    return this.real?.getPeerCertificate?.(detailed) ?? {};
  }

  address(): object {
    return this.real?.address?.() ?? {};
  }

  destroySoon(): void {
    this.destroy();
  }

  override _destroy(error: Error | null, done: () => void): void {
    this.onDestroyed(error);
    done();
  }

  override _writev(_chunks: unknown, done: () => void): void {
    // Writes here need no I/O, so a long stream would otherwise block the event loop.
    if (shouldYield()) void nextTurn().then(done);
    else done();
  }

  static {
    for (const name of READ_FROM_CALLER) {
      const get = function (this: StubSocket): unknown {
        return this.real?.[name];
      };
      Object.defineProperty(this.prototype, name, { get, configurable: true });
    }
    for (const name of NO_OPS) Reflect.set(this.prototype, name, unchanged);
  }
}
