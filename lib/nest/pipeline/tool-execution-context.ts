import { EventEmitter } from 'node:events';
import type { ArgumentsHost, ContextType, ExecutionContext, Type } from '@nestjs/common';
import { contextOf } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ToolContext } from '../../call/call.types.js';
import { reportLateFailure } from '../../call/failure.js';
import { toJsonText } from '../../support/json.js';
import { ignore } from '../../support/waiting.js';
import type { Method } from '../decorators.js';
import type { MethodTarget } from './method-target.js';

// The key is on the response, which survives when an enhancer builds a context of its own from `getArgs()`.
export const TOOL_CONTEXT = Symbol.for('nestjs-mcp-tools.context');

interface ContextCarrier {
  readonly [TOOL_CONTEXT]?: () => ToolContext;
  /** Fastify's reply holds Node's response. */
  readonly raw?: ContextCarrier;
}

/** In a guard, interceptor, filter or parameter decorator: the tool call, or `undefined` for a REST client. */
export function getToolContext(host: ArgumentsHost): ToolContext | undefined {
  const response = host.getArgByIndex<ContextCarrier | undefined>(1);
  return (response?.[TOOL_CONTEXT] ?? response?.raw?.[TOOL_CONTEXT])?.();
}

/** A tool call's context. Its type is `'http'`, because a guard that skips unknown types would let everyone in. */
export class ToolExecutionContext implements ExecutionContext {
  /** The 400 that a pipe threw, which is about the arguments, unlike one that the tool throws. */
  refusedByPipe?: unknown;
  private recorder?: ResponseRecorder;
  private onResponse?: () => void;

  constructor(
    private readonly call: Call,
    private readonly target: MethodTarget,
  ) {}

  get request(): object {
    return this.call.request;
  }

  get response(): ResponseRecorder {
    if (this.recorder) return this.recorder;
    this.call.onAbort(() => this.finish());
    return (this.recorder = Object.assign(new ResponseRecorder(this.request, () => this.onResponse?.()), {
      [TOOL_CONTEXT]: () => contextOf(this.call),
    }));
  }

  get hasResponded(): boolean {
    return this.recorder?.headersSent ?? false;
  }

  /** Waits for an enhancer. If that sends a response and does not settle in the same turn, it gives `undefined`. */
  untilResponse(outcome: Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const resolveSoon = (): void => void setImmediate(resolve, undefined);
      this.onResponse = resolveSoon;
      if (this.hasResponded) resolveSoon();
      outcome.then(resolve, reject);
    });
  }

  /** Ends the response, if an enhancer has asked for it. */
  finish(): void {
    try {
      this.recorder?.finish();
    } catch (error) {
      reportLateFailure(error, this.call);
    }
  }

  getClass<T>(): Type<T> {
    return this.target.type as Type<T>;
  }

  getHandler(): Method {
    return this.target.handler;
  }

  getType<T extends string = ContextType>(): T {
    return 'http' as T;
  }

  getArgs<T extends unknown[]>(): T {
    return [this.request, this.response, ignore] as T;
  }

  getArgByIndex<T>(index: number): T {
    return this.getArgs()[index] as T;
  }

  switchToHttp(): ReturnType<ArgumentsHost['switchToHttp']> {
    return {
      getRequest: <T>() => this.request as T,
      getResponse: <T>() => this.response as T,
      getNext: <T>() => ignore as T,
    };
  }

  switchToRpc(): ReturnType<ArgumentsHost['switchToRpc']> {
    return { getData: () => this.getArgByIndex(0), getContext: () => this.getArgByIndex(1) };
  }

  switchToWs(): ReturnType<ArgumentsHost['switchToWs']> {
    return {
      getClient: () => this.getArgByIndex(0),
      getData: () => this.getArgByIndex(1),
      getPattern: () => '',
    };
  }
}

/** The response that enhancers get, on any platform. It sends nothing, so a filter cannot break the MCP response. */
class ResponseRecorder extends EventEmitter {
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
