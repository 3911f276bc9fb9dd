import type { CallHandler, ExecutionContext, NestInterceptor, Type } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService } from '@nestjs/core';
import { from, type Observable } from 'rxjs';
import { assertInternal } from '../support/errors.js';
import type { Method } from './decorators.js';
import { prependInterceptor } from './nest-metadata.js';
import { type AppEnhancers, ROUTES_ONLY } from './pipeline/app-enhancers.js';
import { nested, UNWRAPPED } from './pipeline/interceptors.js';
import { byKind, declaredEnhancers, type Resolved, type Resolver } from './pipeline/method-target.js';

/** An interceptor that has to run before all others on some controllers. It may get other requests too, and lets those pass. */
export interface FirstInterceptor {
  readonly controllers: readonly Type[];
  readonly interceptor: { intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> };
}

/** Whether one request has to go without the global interceptors. */
type SkipRule = (request: never) => boolean | Promise<boolean>;

/**
 * Goes ahead of the app's global interceptors, and keeps them off a request to an endpoint whose call will run them
 * itself. Run twice, a transaction would commit the writes of a failed call, and a pool would wait for itself.
 */
export class McpToolsInterceptor implements NestInterceptor {
  readonly [ROUTES_ONLY] = true;
  private readonly endpoints = new Map<Type, { skips: SkipRule; resolve: Resolver }>();

  /** `skipRuleOf` gives nothing for a controller that is no endpoint. */
  constructor(
    private readonly nest: { readonly config: ApplicationConfig; readonly discovery: DiscoveryService },
    private readonly enhancers: AppEnhancers,
    private readonly first: readonly FirstInterceptor[],
    private readonly skipRuleOf: (controller: Type) => SkipRule | undefined,
  ) {}

  /**
   * Call it after `main.ts` has added its interceptors, and before Nest mounts the routes. An app without global ones
   * gets none from us, since the first makes every route slower.
   */
  install(): void {
    const { config, discovery } = this.nest;
    const globals = config.getGlobalInterceptors();
    if (globals.length + config.getGlobalRequestInterceptors().length === 0)
      return this.first.toReversed().forEach(putOnControllers);
    globals.unshift(this);
    assertInternal(
      config.getGlobalInterceptors()[0] === this,
      '@nestjs/core',
      'the list of global interceptors',
    );

    for (const provider of discovery.getControllers()) {
      const type = provider.metatype as Type;
      const skips = this.skipRuleOf(type);
      if (!skips) continue;
      const handler = type.prototype.handle as Method;
      const enhancers = { ...byKind(() => []), interceptors: declaredEnhancers(type, handler).interceptors };
      const owner = { provider, module: provider.host };
      const target = { type, handler, key: 'handle', owner, parameters: [], enhancers };
      this.endpoints.set(type, { skips, resolve: this.enhancers.resolverFor(target, []).resolve });
    }
  }

  intercept(context: ExecutionContext, next: CallHandler): ReturnType<NestInterceptor['intercept']> {
    const endpoint = this.endpoints.get(context.getClass());
    if (!endpoint) return this.interceptFrom(0, context, next);
    const verdict = endpoint.skips(context.getArgByIndex(0));
    if (typeof verdict === 'boolean')
      return verdict ? handleUnwrapped(endpoint.resolve, context) : next.handle();
    return verdict.then((skips) => (skips ? handleUnwrapped(endpoint.resolve, context) : next.handle()));
  }

  /** Runs the features' interceptors, which would otherwise come after the app's global ones. */
  private interceptFrom(index: number, context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const { interceptor } = this.first[index] ?? {};
    if (!interceptor) return next.handle();
    const rest =
      index + 1 < this.first.length ? { handle: () => this.interceptFrom(index + 1, context, next) } : next;
    return interceptor.intercept(context, rest);
  }
}

function handleUnwrapped(
  resolve: Resolver,
  context: ExecutionContext,
): Observable<unknown> | Promise<Observable<unknown>> {
  const request = context.getArgByIndex<{ [UNWRAPPED]?: true }>(0);
  request[UNWRAPPED] = true;
  const resolved = resolve(() => request);
  return resolved instanceof Promise
    ? resolved.then((ready) => handleWithOwnInterceptors(ready, context))
    : handleWithOwnInterceptors(resolved, context);
}

/** Those in an endpoint's `decorators` wrap every request to it. */
function handleWithOwnInterceptors(
  { instance, interceptors, globalInterceptors, failure }: Resolved,
  context: ExecutionContext,
): Observable<unknown> {
  if (failure) throw failure.error;
  const handler = (): Observable<unknown> =>
    from(Promise.resolve(Reflect.apply(context.getHandler(), instance, context.getArgs())));
  const own = interceptors.slice(globalInterceptors.length);
  return own.length > 0 ? nested(own, context, handler) : handler();
}

/** On the class, and not on a handler, which a constructor may replace with a bound copy. */
function putOnControllers({ controllers, interceptor }: FirstInterceptor): void {
  for (const controller of controllers) prependInterceptor(controller, interceptor);
}
