import type { ArgumentsHost, ContextType, ExecutionContext, Type } from '@nestjs/common';
import { contextOf } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ToolContext } from '../../call/call.types.js';
import { reportLateFailure } from '../../call/failure.js';
import { ignore } from '../../support/waiting.js';
import type { Method } from '../method.metadata.js';
import type { MethodTarget } from './method-target.js';
import { ResponseRecorder } from './response-recorder.js';

// On the response, which survives when an enhancer builds a context of its own from `getArgs()`.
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

/**
 * A tool call dressed as a route. Its type is `'http'`, because a guard that skips the types it does not
 * know would let everyone in.
 */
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

  /** Waits for an enhancer, or gives `undefined` once that has sent a response and has had its turn to settle. */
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
