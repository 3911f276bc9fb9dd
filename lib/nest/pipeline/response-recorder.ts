import { EventEmitter } from 'node:events';
import { toJsonText } from '../../support/json.js';

/**
 * The response that enhancers get. It takes what Express, Fastify and Node take, and sends nothing, so a
 * filter cannot break the MCP response around the call.
 */
export class ResponseRecorder extends EventEmitter {
  statusCode = 200;
  headersSent = false;
  writableEnded = false;
  /** The body, once an enhancer has sent one. */
  written = '';
  readonly locals: object;
  private readonly recordedHeaders: Record<string, unknown> = {};

  constructor(
    readonly req: { res?: { locals?: object } },
    private readonly onSent: () => void,
  ) {
    super();
    this.locals = req.res?.locals ?? {};
  }

  get raw(): this {
    return this;
  }

  get request(): object {
    return this.req;
  }

  get sent(): boolean {
    return this.headersSent;
  }

  status(statusCode: number): this {
    this.statusCode = statusCode;
    return this;
  }

  sendStatus(statusCode: number): this {
    return this.status(statusCode).sendWithoutText();
  }

  write(body?: unknown): this {
    this.sendWithoutText();
    if (body === undefined || body === null) return this;
    this.written += typeof body === 'string' || Buffer.isBuffer(body) ? body.toString() : toJsonText(body);
    return this;
  }

  setHeader(name: string | object, value?: unknown): this {
    if (typeof name === 'string') this.recordedHeaders[name.toLowerCase()] = value;
    return this;
  }

  getHeader(name: string): unknown {
    return this.recordedHeaders[name.toLowerCase()];
  }

  hasHeader(name: string): boolean {
    return this.getHeader(name) !== undefined;
  }

  getHeaders(): object {
    return this.recordedHeaders;
  }

  /** An enhancer may wait for the end of the response, to release a lock or to write its log line. */
  finish(): void {
    if (this.writableEnded) return;
    this.writableEnded = true;
    this.emit('finish');
    this.emit('close');
  }

  private sendWithoutText(): this {
    this.headersSent = true;
    this.onSent();
    return this;
  }

  private accept(): this {
    return this;
  }

  static {
    const aliases = {
      status: ['code', 'writeHead'],
      sendWithoutText: ['redirect', 'render'],
      write: ['send', 'json', 'jsonp', 'end'],
      setHeader: ['header', 'headers', 'set', 'append'],
      getHeader: ['get'],
      accept: [
        'type',
        'contentType',
        'removeHeader',
        'vary',
        'cookie',
        'setCookie',
        'clearCookie',
        'location',
      ],
    };
    const methods = this.prototype as unknown as Record<string, unknown>;
    for (const [method, names] of Object.entries(aliases))
      for (const name of names) methods[name] = methods[method];
  }
}
