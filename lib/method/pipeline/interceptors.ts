import { AsyncResource } from 'node:async_hooks';
import type { ExecutionContext, NestInterceptor } from '@nestjs/common';
import { defer, lastValueFrom, mergeAll, Observable, tap } from 'rxjs';
import type { Call } from '../../call/call.js';
import { RoundEnded } from '../../call/restarts.js';
import { isMeantForCaller, reportLateFailure } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import type { Resolved } from './method-target.js';

/** Runs the handler inside the interceptors, and gives the last value that comes out. */
export function intercept(
  { interceptors, globalInterceptors }: Resolved,
  context: ExecutionContext,
  handle: () => Promise<unknown>,
  call: Call,
): Promise<unknown> {
  let last: unknown;
  let forCaller: ToolError | undefined;

  const level = (index: number): Observable<unknown> => {
    const interceptor: NestInterceptor | undefined = interceptors[index];
    // Made now, so that an `AsyncLocalStorage` entered around `next.handle()` reaches the tool. `AsyncResource.bind`
    // would do the same, but on Node 20 it costs as much as validating a DTO.
    const scope = new AsyncResource('McpInterceptor');
    if (!interceptor) return defer(() => scope.runInAsyncScope(innermost));
    const run = async (): Promise<Observable<unknown>> =>
      interceptor.intercept(context, { handle: () => level(index + 1) });
    return defer(() => scope.runInAsyncScope(run)).pipe(
      mergeAll(),
      tap((value) => {
        if (value !== last && index < globalInterceptors)
          (call.reshapedBy ??= new Set()).add(interceptor.constructor.name);
        last = value;
      }),
    );
  };

  const innermost = (): Observable<unknown> =>
    handled(handle(), call).pipe(
      tap({
        next: (value) => (last = value),
        error: (error: unknown) => (forCaller = error instanceof ToolError ? error : undefined),
      }),
    );

  // An interceptor that makes a 500 of every error it does not know would hide argument problems from the model.
  return lastValueFrom(level(0)).catch((error: unknown) => {
    throw isMeantForCaller(error) ? error : (forCaller ?? error);
  });
}

/** Nest's `CacheInterceptor` with its own key, the URL, would give all the tools that a route calls one result. */
export function cachesByUrl(interceptor: object): boolean {
  let owner: object | null = interceptor;
  while (owner && !Object.hasOwn(owner, 'trackBy')) owner = Reflect.getPrototypeOf(owner);
  return owner?.constructor.name === 'CacheInterceptor';
}

/** An abort is an error to the interceptors, so one that holds a transaction lets go even if the tool never returns. */
function handled(outcome: Promise<unknown>, call: Call): Observable<unknown> {
  // Taken up here, since an interceptor may unsubscribe before the promise is looked at.
  outcome.catch(
    (error: unknown) =>
      call.failure && !(call.failure instanceof RoundEnded) && reportLateFailure(error, call),
  );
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
