import {
  type CallHandler,
  type ExecutionContext,
  Injectable,
  type NestInterceptor,
  type Type,
} from '@nestjs/common';
import { ApplicationConfig, DiscoveryService } from '@nestjs/core';
import { from, type Observable } from 'rxjs';
import type { Method } from './nest/decorators.js';
import { prependInterceptor } from './nest/nest-metadata.js';
import { AppEnhancers, ROUTES_ONLY } from './nest/pipeline/app-enhancers.js';
import { nested, UNWRAPPED } from './nest/pipeline/interceptors.js';
import { byKind, declaredEnhancers, type Resolved, type Resolver } from './nest/pipeline/method-target.js';
import type { FirstInterceptor } from './server/feature.js';
import type { PlatformRequest } from './server/http/exchange.js';
import { endpointOf, HttpEndpoints } from './server/http/http-endpoints.js';
import { ServerHost } from './server/server-host.js';
import type { McpEndpointOptions } from './server/server.options.js';
import { assertInternal } from './support/errors.js';

/**
 * Goes ahead of the app's global interceptors, and keeps them off a request to an endpoint whose call will run them
 * itself. Run twice, a transaction would commit the writes of a failed call, and a pool would wait for itself.
 */
@Injectable()
export class McpToolsInterceptor implements NestInterceptor {
  readonly [ROUTES_ONLY] = true;
  private readonly first: FirstInterceptor[];
  private readonly controllers = new Map<Type, { endpoint: McpEndpointOptions; resolve: Resolver }>();

  constructor(
    private readonly config: ApplicationConfig,
    private readonly discovery: DiscoveryService,
    private readonly enhancers: AppEnhancers,
    private readonly endpoints: HttpEndpoints,
    { app }: ServerHost,
  ) {
    this.first = app.features.flatMap(({ firstInterceptor }) => firstInterceptor ?? []);
  }

  /**
   * Call it after `main.ts` has added its interceptors, and before Nest mounts the routes. An app without global ones
   * gets none from us, since the first makes every route slower.
   */
  install(): void {
    const { config } = this;
    const globals = config.getGlobalInterceptors();
    if (globals.length + config.getGlobalRequestInterceptors().length === 0)
      return this.first.toReversed().forEach(putOnControllers);
    globals.unshift(this);
    assertInternal(
      config.getGlobalInterceptors()[0] === this,
      '@nestjs/core',
      'the list of global interceptors',
    );

    for (const provider of this.discovery.getControllers()) {
      const type = provider.metatype as Type;
      const endpoint = endpointOf(type);
      if (!endpoint) continue;
      const handler = type.prototype.handle as Method;
      const enhancers = { ...byKind(() => []), interceptors: declaredEnhancers(type, handler).interceptors };
      const target = {
        type,
        handler,
        key: 'handle',
        owner: { provider, module: provider.host },
        parameters: [],
        enhancers,
      };
      this.controllers.set(type, { endpoint, resolve: this.enhancers.resolverFor(target, []).resolve });
    }
  }

  intercept(context: ExecutionContext, next: CallHandler): ReturnType<NestInterceptor['intercept']> {
    const controller = this.controllers.get(context.getClass());
    if (!controller) return this.interceptFrom(0, context, next);
    const verdict = this.endpoints.runsInterceptors(controller.endpoint, context.getArgByIndex(0));
    if (typeof verdict === 'boolean')
      return verdict ? handleUnwrapped(controller.resolve, context) : next.handle();
    return verdict.then((runs) => (runs ? handleUnwrapped(controller.resolve, context) : next.handle()));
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
  const request = context.getArgByIndex<PlatformRequest & { [UNWRAPPED]?: true }>(0);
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
