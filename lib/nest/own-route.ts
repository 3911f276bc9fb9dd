/// <reference types="reflect-metadata" />
import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  All,
  Controller,
  type HttpServer,
  Inject,
  Req,
  RequestMethod,
  Res,
  SetMetadata,
  StreamableFile,
  type Type,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { assertInternal, assertMethods, changedInternal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { decorateMethod, isControllerRoute, isNestKey } from './nest-metadata.js';

/** Marks the handlers of our routes. Nest copies a handler's metadata to the function that it mounts. */
export const OWN_ROUTE = 'nestjs-mcp-tools:route';

interface OwnRoute<Service> {
  /** The name of the class, which the app's guards and Nest's log see. */
  readonly name: string;
  readonly path: string;
  readonly decorators?: readonly (MethodDecorator | ClassDecorator)[];
  readonly service: Type<Service>;
  /** Gets the platform's request and response. They are `never` here, so that the service decides their types. */
  handle(service: Service, request: never, reply: never): Promise<void>;
}

/** The controller of an endpoint or the console. It passes the app's middleware and enhancers, and answers itself. */
export function ownController<Service>(route: OwnRoute<Service>): Type {
  @Controller({ path: route.path, version: VERSION_NEUTRAL })
  class OwnController {
    constructor(@Inject(route.service) private readonly service: Service) {}

    @All()
    @SetMetadata(OWN_ROUTE, true)
    // Swagger would list it once for each HTTP method.
    @SetMetadata('swagger/apiExcludeEndpoint', { disable: true })
    // If another interceptor wraps the file below, `CacheInterceptor` does keep it. It then expires after 1 ms.
    @SetMetadata('cache_module:cache_ttl', 1)
    async handle(@Req() request: { method: string }, @Res() reply: object): Promise<object> {
      await route.handle(this.service, request as never, reply as never);
      // The value is not sent, but an interceptor may read a field of it. If a global `CacheInterceptor` kept it, later
      // requests would get no answer. It never keeps a file.
      return request.method === 'GET' ? new StreamableFile(Buffer.alloc(0)) : {};
    }
  }

  Object.defineProperty(OwnController, 'name', { value: route.name });
  // Nest's own metadata stays off the class, or a guard would run twice.
  decorateMethod(OwnController, 'handle', route.decorators ?? [], isNestKey);
  return OwnController;
}

/** A chainable method that does nothing. */
export function unchanged<Self>(this: Self): Self {
  return this;
}

const SEALED = Object.fromEntries(
  ['setHeader', 'appendHeader', 'removeHeader', 'writeHead', 'write', 'end'].map((name) => [name, unchanged]),
);

/**
 * Makes a response that has begun ignore further writes and headers. The route's interceptors and filters still run,
 * and expect that nothing has been sent. A header that they set would throw, and handling that error would cut a stream
 * or crash the process.
 */
export function sealResponse(response: ServerResponse): void {
  if (!response.headersSent) return;
  Object.assign(response, SEALED);
  // Nest destroys an open response after an error.
  if (!response.writableEnded) response.destroy = unchanged;
}

/** The path of a route of ours, with the app's global prefix. `main.ts` sets that after the module has been created. */
export class EndpointPath {
  private known?: { prefix: string; full: string; pattern: RegExp };

  constructor(
    private readonly path: string,
    private readonly config: ApplicationConfig,
  ) {}

  /** Without the global prefix. */
  get own(): string {
    return joined(this.path);
  }

  get full(): string {
    return this.current().full;
  }

  /** Ignores case and a trailing slash, as Express does. */
  matches(path: string): boolean {
    return this.current().pattern.test(path);
  }

  /** The values of its parameters in a path that matches, as they are written there. */
  valuesIn(path: string): string[] | undefined {
    return this.current().pattern.exec(path)?.slice(1);
  }

  /** A path that matches, in this route's own spelling. */
  spell(path: string): string | undefined {
    return this.matches(path) ? this.fill(this.full, path) : undefined;
  }

  /** Puts the values of a path that matches in place of this route's parameters in a text. */
  fill(text: string, path: string): string {
    const [names, values] = [[...(this.full.match(/:\w+/g) ?? [])], this.valuesIn(path)];
    return text.replace(/:\w+/g, (name) => values?.[names.indexOf(name)] ?? name);
  }

  private current(): NonNullable<EndpointPath['known']> {
    const prefix = this.config.getGlobalPrefix();
    if (this.known?.prefix === prefix) return this.known;
    const { own } = this;
    const excluded = this.config
      .getGlobalPrefixOptions()
      .exclude?.some(
        ({ pathRegex, requestMethod }) =>
          [RequestMethod.ALL, -1].includes(requestMethod) && pathRegex.test(own),
      );
    const full = excluded ? own : joined(prefix, own);
    const source = full.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replace(/:\w+/g, '([^/]+)');
    return (this.known = { prefix, full, pattern: new RegExp(`^${source}/?$`, 'i') });
  }
}

/** Joins paths, with one slash in front and none at the end. */
export function joined(...paths: string[]): string {
  return `/${paths.join('/').split('/').filter(Boolean).join('/')}`;
}

/** A route or a middleware in the stack of Express's router. */
export interface ExpressLayer {
  readonly route?: {
    readonly path: string;
    readonly methods: Record<string, boolean>;
    readonly stack?: readonly { handle: object }[];
  };
  /** Whether it is mounted on the root. */
  readonly slash?: boolean;
  match(path: string): boolean;
}

/** The live list of an Express app's routes and middleware, in the order in which it tries them. */
export function expressStackOf(adapter: HttpServer): ExpressLayer[] {
  const stack = (adapter.getInstance() as { router?: { stack?: ExpressLayer[] } }).router?.stack;
  assertInternal(Array.isArray(stack), 'express', 'app.router.stack');
  return stack;
}

/**
 * Express takes the first route that matches, so an app's `:slug` or `*path` would hide ours. This moves
 * them ahead of such routes, which is how the other platforms rank them. Middleware is mounted earlier, and stays ahead.
 */
export function mountAheadOfPatterns(adapter: HttpServer, log: Log): void {
  const unknown = unknownAdapter(adapter.getType());
  // Only a warning, since an adapter that imitates Express serves the endpoint well.
  if (unknown)
    log.warn(`${unknown} The MCP endpoint works only if it behaves as Express does. ${USE_KNOWN_ADAPTER}.`);
  if (adapter.getType() !== 'express') return;
  const stack = expressStackOf(adapter);
  const ours = stack.filter((layer) =>
    hasHandler(layer, (handler) => Reflect.hasMetadata(OWN_ROUTE, handler)),
  );
  // Only a warning: a tracing agent that wraps every handler has the same effect, and most apps need no move.
  if (!ours.some((layer) => hasHandler(layer, isControllerRoute))) {
    const changed = changedInternal('express', "the metadata of a route's handler in app.router.stack");
    log.warn(
      `${changed} Until then, a route such as :slug may hide the MCP endpoint. A tracing agent that wraps handlers also causes this.`,
    );
  }
  for (const own of ours) {
    assertMethods(own, 'express', 'Layer', ['match']);
    assertInternal(own.route?.path, 'express', 'Route.path');
    const { path } = own.route;
    const place = stack.indexOf(own);
    const earlier = stack.slice(0, place).filter((layer) => hasHandler(layer, isControllerRoute));
    const rival = earlier.find((layer) => layer.match(path));
    if (!rival) continue;
    // Moving ours must not hide one of the app's in turn.
    const shadowed = earlier.slice(earlier.indexOf(rival)).find(({ route }) => own.match(route?.path ?? ''));
    if (shadowed) {
      log.warn(
        `A controller has a route at ${rival.route?.path}, which hides that of McpToolsModule at ${path}. Give one of them another path.`,
      );
    } else {
      stack.splice(place, 1);
      stack.splice(stack.indexOf(rival), 0, own);
    }
  }
}

export function hasHandler({ route }: ExpressLayer, test: (handler: object) => boolean): boolean {
  const handler = route?.stack?.[0]?.handle;
  return handler !== undefined && test(handler);
}

/** The parts of a Fastify instance that we use. Each caller types its own hook. */
export interface Fastify {
  addHook(name: 'onRequest' | 'onRoute', hook: (...parts: never[]) => unknown): void;
  addConstraintStrategy(strategy: object): void;
  findRoute(route: { method: string; url: string }): { params: object } | null;
  ready(): PromiseLike<unknown>;
  /** Adds a middleware. It comes with `@fastify/middie`, which a testing module registers late. */
  use?: (this: Fastify, ...given: unknown[]) => unknown;
  readonly initialConfig: { maxParamLength?: number; routerOptions?: { maxParamLength?: number } };
}

/** `undefined` on any other platform. */
export function fastifyOf(adapter: HttpServer): Fastify | undefined {
  return adapter.getType() === 'fastify' ? (adapter.getInstance() as Fastify) : undefined;
}

/**
 * Lets `/mcp/` reach the route `/mcp` on Fastify, as it does on Express. A second route would get past every hook that
 * looks for the endpoint's URL, so the slash is removed before routing. Once Fastify has been created, only a route
 * constraint sees a request that early, so this adds one that constrains nothing.
 */
export function ignoreTrailingSlash(adapter: HttpServer, isEndpoint: (path: string) => boolean): void {
  fastifyOf(adapter)?.addConstraintStrategy({
    name: 'mcpTrailingSlash',
    // Without this, the router asks only those constraints that some route has.
    mustMatchWhenDerived: true,
    storage: () => new Map(),
    deriveConstraint(request: IncomingMessage): undefined {
      const { url = '' } = request;
      const query = url.indexOf('?');
      const end = query < 0 ? url.length : query;
      if (end > 1 && url[end - 1] === '/' && isEndpoint(url.slice(0, end)))
        request.url = url.slice(0, end - 1) + url.slice(end);
    },
  });
}

const KNOWN_TYPES = ['express', 'fastify', 'node'];

/** The start of a message about an unsupported HTTP adapter, or `undefined` for a supported one. */
export function unknownAdapter(type: string): string | undefined {
  return KNOWN_TYPES.includes(type) ? undefined : `The HTTP adapter "${type}" is not supported.`;
}

export const USE_KNOWN_ADAPTER =
  'Use @nestjs/platform-express, @nestjs/platform-fastify or @nestjs/platform-node';
