import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Writable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { HttpAdapterHost } from '@nestjs/core';
import { checkContextOf, contextOf } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ToolContext } from '../../call/call.types.js';
import { maxResultBytes, resultTooLarge } from '../../call/result-size.js';
import { ToolError } from '../../call/tool.error.js';
import { unknownAdapter, USE_KNOWN_ADAPTER } from '../../nest/own-route.js';
import { TOOL_CONTEXT } from '../../nest/pipeline/tool-execution-context.js';
import { type PlatformRouter, platformRouterOf } from '../../nest/platform-router.js';
import { inCleanContext } from '../../support/async-context.js';
import { ChunkList } from '../../support/chunk-list.js';
import type { JsonObject } from '../../support/json.js';
import { nextTurn, shouldYield } from '../../support/turns.js';
import { addCaller, JOURNEY, type Journey, journeyOf, type RouteRequest } from './route-call.js';

interface Fastify {
  addHook(name: 'onRequest', hook: (request: RouteRequest, reply: unknown, done: () => void) => void): void;
  ready(): PromiseLike<unknown>;
}

/** The app's HTTP server, as route tools enter it. It need not listen. */
export class AppServer {
  private started = false;
  private ready?: Promise<unknown>;
  private hasRouteTools = false;
  /** Set by `start`, in an app with route tools. */
  router!: PlatformRouter;

  constructor(private readonly host: HttpAdapterHost) {}

  get exists(): boolean {
    return Boolean(this.host.httpAdapter);
  }

  /** Fastify wraps Node's request in one of its own. Call this early, so that the app's hooks see that one complete. */
  install(): void {
    this.hasRouteTools = true;
    // A testing module gets its adapter later.
    if (!this.exists) return void this.host.init$.subscribe(() => this.exists && this.install());
    this.fastify?.addHook('onRequest', (request, _reply, done) => {
      const journey = journeyOf(request);
      if (journey) addCaller(request, journey);
      journey?.query.restore(request.query);
      done();
    });
  }

  /** Before the bootstrap hooks, Nest has not yet added its handlers for errors. */
  start(): void {
    this.started = this.exists;
    if (!this.started || !this.hasRouteTools) return;
    const adapter = this.host.httpAdapter;
    const unknown = unknownAdapter(adapter.getType());
    if (unknown) {
      throw new Error(
        `${unknown} @RouteTool cannot keep an argument from leading to another of its routes. ${USE_KNOWN_ADAPTER}, or write a @Tool.`,
      );
    }
    this.router = platformRouterOf(adapter);
  }

  async whenReady({ operation }: Call): Promise<void> {
    if (!this.started) {
      const why = this.exists
        ? 'the app is still starting. Call it from onApplicationBootstrap or later.'
        : 'this app has no HTTP server. Give bootstrapStdio a configure function that does all that main.ts does, or in a test use createNestApplication().';
      throw new ToolError(`${operation.displayName} is a route, and ${why}`, { code: 'NOT_READY' });
    }
    if (this.fastify) await (this.ready ??= Promise.resolve(this.fastify.ready()));
  }

  /** Sends a request into the app, and gives the whole response. */
  send(request: InnerRequest, call: Call): Promise<InnerResponse> {
    return exchange(this.host.httpAdapter.getHttpServer() as EventEmitter, this.router, request, call);
  }

  private get fastify(): Fastify | undefined {
    const adapter = this.host.httpAdapter;
    return adapter.getType() === 'fastify' ? adapter.getInstance<Fastify>() : undefined;
  }
}

export interface InnerRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body?: Buffer;
  readonly journey: Journey;
}

export interface InnerResponse {
  readonly status: number;
  readonly headers: OutgoingHttpHeaders;
  readonly body: Buffer;
}

type Write = (this: ServerResponse, chunk?: unknown, ...rest: unknown[]) => unknown;

/**
 * Hands a request to the app's HTTP server as Node would, with Node's own request and response, and with no socket.
 * If the call is cut short, the route sees a client that has gone away.
 */
export function exchange(
  server: EventEmitter,
  { Request, Response }: PlatformRouter,
  given: InnerRequest,
  call: Call,
): Promise<InnerResponse> {
  return new Promise((resolve, reject) => {
    let isFinished = false;
    const socket = new StubSocket(call.options.request as object | undefined, (cause) => {
      if (isFinished) return;
      reject(new Error('The route closed its response before the end.', { cause }));
      request.destroy(Object.assign(new Error('aborted'), { code: 'ECONNRESET' }));
    }) as unknown as Socket;
    const request = filled(new Request(socket), given);
    const response: ServerResponse & { [TOOL_CONTEXT]?: unknown } = new Response(request);
    const toolContext = (): ToolContext => (given.journey.isCheck ? checkContextOf(call) : contextOf(call));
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
      resolve({
        status: response.statusCode,
        headers: response.getHeaders(),
        body: chunks.bytes > 0 ? (chunks.whole() as Buffer) : Buffer.alloc(0),
      });
      request.resume();
      // Within its own write callback, a stream that is destroyed makes an error with a stack trace.
      process.nextTick(() => socket.destroy());
    });
    call.onAbort(fail);
    inContextFor(call, () => server.emit('request', request, response));
  });
}

/**
 * The request of a client or a job starts in a clean async context, as a REST request does, so it joins no transaction
 * of the endpoint's. The app's own code keeps its context, in a scope that a middleware's `enterWith` cannot leave.
 */
function inContextFor({ options: { mcpRequest, job, isForClient } }: Call, work: () => void): void {
  if (job) inCleanContext(() => job.enter(work));
  else if (mcpRequest || isForClient) inCleanContext(work);
  else new AsyncResource('McpRoute').runInAsyncScope(work);
}

function filled(
  request: IncomingMessage & { [JOURNEY]?: Journey; auth?: unknown },
  { method, url, headers, body, journey }: InnerRequest,
): IncomingMessage {
  request.httpVersion = '1.1';
  request.httpVersionMajor = request.httpVersionMinor = 1;
  request.method = method;
  request.url = url;
  request.headers = headers;
  // Node would work these out from a count that only its parser can set.
  const distinct = request.headersDistinct;
  for (const name in headers) {
    const value = headers[name] as string | string[];
    request.rawHeaders.push(name, String(value));
    distinct[name] = Array.isArray(value) ? value : [value];
  }
  if (body) request.push(body);
  request.complete = true;
  request.push(null);
  request[JOURNEY] = journey;
  addCaller(request, journey);
  if (journey.query.needsRestoring && 'query' in request) restoreQuery(request, journey);
  return request;
}

/** Nest's own platform keeps what it has parsed. Express parses the URL at every read, for middleware too. */
function restoreQuery(request: { query: unknown }, { query }: Journey): void {
  const read = (): JsonObject =>
    query.restore(Reflect.get(Object.getPrototypeOf(request) as object, 'query', request) as JsonObject);
  if (read() !== request.query) Object.defineProperty(request, 'query', { get: read, configurable: true });
}

/** What Node's server does for a response, besides closing it. */
function attach(response: ServerResponse, socket: Socket): void {
  response.assignSocket(socket);
  // From here on `getHeaders` also has those that are given to `writeHead`.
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

/** Beneath any middleware that wraps `write` and `end`, and above Node's framing of chunks. */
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

/** The connection under a request that never left the process. It answers for the caller's, and sends nothing. */
export class StubSocket extends Writable {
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

  /** Body parsers take a request on a socket that is not readable for one that has been read. */
  get readable(): boolean {
    return !this.destroyed;
  }

  get remotePort(): number | undefined {
    return this.real?.remotePort;
  }

  get remoteFamily(): string | undefined {
    return this.real?.remoteFamily;
  }

  get localAddress(): string | undefined {
    return this.real?.localAddress;
  }

  get localPort(): number | undefined {
    return this.real?.localPort;
  }

  get encrypted(): boolean | undefined {
    return this.real?.encrypted;
  }

  get authorized(): boolean | undefined {
    return this.real?.authorized;
  }

  getPeerCertificate(detailed = false): object {
    return this.real?.getPeerCertificate?.(detailed) ?? {};
  }

  address(): object {
    return this.real?.address?.() ?? {};
  }

  /** The call has a timeout of its own. */
  setTimeout(): this {
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  pause(): this {
    return this;
  }

  resume(): this {
    return this;
  }

  destroySoon(): void {
    this.destroy();
  }

  override _destroy(error: Error | null, done: () => void): void {
    this.onDestroyed(error);
    done();
  }

  override _writev(_chunks: unknown, done: () => void): void {
    // A stream that needs no I/O would otherwise keep the event loop to itself.
    if (shouldYield()) void nextTurn().then(done);
    else done();
  }
}
