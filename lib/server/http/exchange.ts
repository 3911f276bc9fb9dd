import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { sealResponse, USE_KNOWN_ADAPTER } from '../../nest/own-route.js';
import { type Refusal, refusalText, requestIdOf } from '../refusal.js';
import { EventStream, type OpenStreams } from './event-stream.js';
import { HTML_TYPE } from './html-page.js';
import { ensureClose, isClosed } from './response-close.js';
import type { Backlog } from './unsent-output.js';
import { pageInPlaceOf } from './visitor-page.js';

type Headers = Record<string, string>;

/** What the platforms' requests have in common. */
export interface PlatformRequest {
  readonly method: string;
  readonly url: string;
  readonly originalUrl?: string;
  readonly headers: IncomingHttpHeaders;
  readonly ip?: string;
  readonly socket?: { readonly remoteAddress?: string };
  /** On Fastify, Node's request. */
  readonly raw?: { auth?: unknown };
  body?: unknown;
  auth?: unknown;
}

export interface FastifyReply extends PromiseLike<void> {
  readonly raw: ServerResponse;
  readonly sent: boolean;
  code(status: number): this;
  headers(headers: Headers): this;
  getHeaders(): Record<string, string | number | string[] | undefined>;
  removeHeader(name: string): this;
  send(body?: string | Buffer): this;
  hijack(): void;
}

export type PlatformReply = ServerResponse | FastifyReply;

export const JSON_TYPE: Headers = { 'content-type': 'application/json; charset=utf-8' };

/** A smaller body fits in the socket's own buffer. */
const LARGE_BYTES = 16 * 1024;

/** One HTTP request and its response, on any platform. */
export class Exchange {
  /** For a request in a 2025 session: who its caller is to the endpoint. */
  identity = '';
  private readonly raw: ServerResponse;

  constructor(
    readonly request: PlatformRequest,
    private readonly reply: PlatformReply,
    private readonly streams: OpenStreams,
  ) {
    this.raw = 'raw' in reply ? reply.raw : reply;
    if (typeof this.raw.writeHead !== 'function')
      throw new Error(
        `The MCP endpoint needs Node's response, and this HTTP adapter gives another. ${USE_KNOWN_ADAPTER}.`,
      );
    ensureClose(this.raw);
  }

  header(name: string): string | undefined {
    return this.request.headers[name] as string | undefined;
  }

  /** Calls the listener once the response is over, whether it was sent or the client went away. */
  onClose(listener: () => void): void {
    if (isClosed(this.raw)) listener();
    else this.raw.on('close', listener);
  }

  /** Sends through the platform, so that its hooks and compression apply. */
  send(
    status: number,
    body?: string | Buffer,
    headers: Headers = body === undefined ? {} : JSON_TYPE,
  ): PromiseLike<void> | void {
    const { reply, raw } = this;
    // An interceptor's timeout, for one, may have answered already.
    if (raw.headersSent) return;
    const page = status > 400 && pageInPlaceOf(status, this.request);
    if (page) [body, headers] = [page, { ...headers, ...HTML_TYPE }];
    if (body && body.length > LARGE_BYTES) {
      // Bytes wait outside the heap.
      if (typeof body === 'string') body = Buffer.from(body);
      this.streams.unsent.add(raw, body.length, wholeBody(raw, body.length));
    }
    // Fastify sends an empty reply of its own if the handler ends while its hooks are still at work.
    if ('raw' in reply) return reply.code(status).headers(headers).send(body).sent ? undefined : reply;
    reply.statusCode = status;
    for (const name in headers) reply.setHeader(name, headers[name] as string);
    reply.end(body);
    sealResponse(reply);
  }

  refuse(refusal: Refusal): PromiseLike<void> | void {
    const text = refusalText(refusal, requestIdOf(this.request.body));
    return this.send(refusal.status, text, { ...JSON_TYPE, ...refusal.headers });
  }

  /** Takes the response from the platform, with the headers that it has gathered, such as those of CORS. */
  openStream(results = 1): EventStream {
    const { reply, raw } = this;
    if ('raw' in reply && !raw.headersSent) {
      reply.hijack();
      for (const [name, value] of Object.entries(reply.getHeaders()))
        if (value !== undefined) raw.setHeader(name, value);
    }
    return new EventStream(raw, this.streams, results);
  }
}

/** A body is held whole until its last byte has gone, or by the app's compression until it has been read. */
function wholeBody(response: ServerResponse, bytes: number): Backlog {
  const destroy = response.destroy.bind(response);
  return { bytes: () => (response.writableFinished ? 0 : bytes), cutOff: () => destroy() };
}
