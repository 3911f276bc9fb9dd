import { AsyncResource } from 'node:async_hooks';
import type { ExecutionContext, NestInterceptor } from '@nestjs/common';
import { defer, lastValueFrom, mergeAll, Observable, tap } from 'rxjs';
import type { Call } from '../../call/call.js';
import { isMeantForCaller, reportLateFailure } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import type { Resolved } from './method-target.js';
import type { ToolExecutionContext } from './tool-execution-context.js';

/** Marks an endpoint's request that the global interceptors have not wrapped, so its calls run them themselves. */
export const UNWRAPPED = Symbol.for('nestjs-mcp-tools.unwrapped');

/** Puts interceptors around a handler, as Nest does. `onValue` is told what comes out of each. */
export function nested(
  interceptors: readonly NestInterceptor[],
  context: ExecutionContext,
  handler: () => Observable<unknown>,
  onValue?: (value: unknown, from: NestInterceptor) => void,
): Observable<unknown> {
  const level = (index: number): Observable<unknown> => {
    const interceptor: NestInterceptor | undefined = interceptors[index];
    // Made now, so that an `AsyncLocalStorage` entered around `next.handle()` reaches the tool. `AsyncResource.bind`
    // would do the same, but on Node 20 it costs as much as validating a DTO.
    const scope = new AsyncResource('McpInterceptor');
    if (!interceptor) return defer(() => scope.runInAsyncScope(handler));
    const handle = (): Observable<unknown> => level(index + 1);
    const run = async (): Promise<Observable<unknown>> => interceptor.intercept(context, { handle });
    return defer(() => scope.runInAsyncScope(run)).pipe(
      mergeAll(),
      tap((value) => onValue?.(value, interceptor)),
    );
  };
  return level(0);
}

/** Runs an operation inside the interceptors, and gives the last value that comes out. */
export function intercept(
  { interceptors, globalInterceptors }: Pick<Resolved, 'interceptors' | 'globalInterceptors'>,
  context: ExecutionContext,
  handle: () => Promise<unknown>,
  call: Call,
): Promise<unknown> {
  const { operation } = call;
  // Interceptors may watch or fail such an operation, but the value that it gave is the one that counts.
  const hasFinalResult = operation.interceptors !== undefined;
  let last: unknown;
  /** The outcome of the operation's last run. An interceptor may retry it. */
  let own: { value?: unknown; isFailure?: boolean; error?: unknown } | undefined;

  const handler = (): Observable<unknown> =>
    observeOutcome(handle(), call).pipe(
      tap({ error: (error: unknown) => (own = { error }) }),
      tap((value) => {
        const failure = operation.failureIn?.(value, call);
        own = { value: (last = value), isFailure: failure !== undefined };
        // Interceptors get an `isError` result as an error, so that a transaction rolls back.
        if (failure) throw failure;
      }),
    );
  const noteValue = (value: unknown, from: NestInterceptor): void => {
    if (value !== last && !hasFinalResult && globalInterceptors.includes(from))
      (call.reshapedBy ??= new Set()).add(from.constructor.name);
    last = value;
  };

  return lastValueFrom(nested(interceptors, context, handler, noteValue)).then(
    (value) => {
      if (!own || !(hasFinalResult || own.isFailure)) return value;
      if ('error' in own) throw own.error;
      return own.value;
    },
    (error: unknown) => {
      if (own?.isFailure) return own.value;
      // An interceptor that makes a 500 of every error it does not know would hide argument problems from the model.
      throw own?.error instanceof ToolError && !isMeantForCaller(error) ? own.error : error;
    },
  );
}

/** An abort is an error here, so that an interceptor releases its transaction even if the tool never returns. */
function observeOutcome(outcome: Promise<unknown>, call: Call): Observable<unknown> {
  // Handle a rejection now. An interceptor may never subscribe, which would leave it unhandled.
  outcome.catch((error: unknown) => call.failure && reportLateFailure(error, call));
  return new Observable((subscriber) => {
    call.onAbort((error) => subscriber.error(error));
    outcome.then(
      (value) => {
        subscriber.next(value);
        subscriber.complete();
      },
      (error: unknown) => subscriber.error(error),
    );
  });
}

/** Nest's `CacheInterceptor`, and its subclasses, take their key from this method. */
interface Cache extends NestInterceptor {
  trackBy(context: ToolExecutionContext): unknown;
}

const URL_PARTS: PropertyKey[] = ['url', 'originalUrl', 'path', 'route', 'routeOptions'];

export function isCache(interceptor: NestInterceptor): interceptor is Cache {
  return 'trackBy' in interceptor && typeof interceptor.trackBy === 'function';
}

/** Leaves out caches keyed by the URL. All tools of a request share it, so each would get the first one's result. */
export async function withoutUrlCaches(
  interceptors: NestInterceptor[],
  context: ToolExecutionContext,
): Promise<NestInterceptor[]> {
  const kept: NestInterceptor[] = [];
  for (const one of interceptors) if (!isCache(one) || !(await readsUrl(one, context))) kept.push(one);
  return kept;
}

async function readsUrl(cache: Cache, context: ToolExecutionContext): Promise<boolean> {
  let isRead = false;
  const watched = (request: object): object =>
    new Proxy(request, {
      get: (_request, key): unknown => {
        const value: unknown = Reflect.get(request, key);
        isRead ||= URL_PARTS.includes(key);
        // Fastify's request holds Node's.
        return key === 'raw' && value ? watched(value) : value;
      },
    });
  await cache.trackBy(Object.create(context, { request: { value: watched(context.request) } }) as never);
  return isRead;
}
