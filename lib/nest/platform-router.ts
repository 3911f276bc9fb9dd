import { IncomingMessage, ServerResponse } from 'node:http';
import { unescape } from 'node:querystring';
import type { HttpServer } from '@nestjs/common';
import { assertInternal, assertMethods } from '../support/errors.js';
import { isSameJson } from '../support/json.js';
import { isControllerRoute } from './nest-metadata.js';
import {
  type EndpointPath,
  type ExpressLayer,
  expressStackOf,
  type Fastify,
  fastifyOf,
  hasHandler,
} from './own-route.js';

/** What it takes to send a request into an app's router from inside the process. */
export interface PlatformRouter {
  /** The classes of the request and the response that the platform expects. */
  readonly Request: typeof IncomingMessage;
  readonly Response: typeof ServerResponse<IncomingMessage>;
  /** How long a value in a path may be, if the router says. */
  readonly maxParamLength?: number;
  /**
   * Whether a handler is mounted on this very path, as `/users/me` is beside `/users/:id`. It may be one of the
   * platform's own, which meets no Nest guard. `other` gives the path with other values: what matches that too is
   * mounted on all of them, and does not count.
   */
  isTaken(method: string, path: string, other: () => string): boolean;
  /** Whether a request that fits the path of a route of ours will go to another route. */
  goesElsewhere(method: string, path: string, own: EndpointPath): boolean;
}

/** Call it once the app has its routes. The adapter must be one that `unknownAdapter` accepts. */
export function platformRouterOf(adapter: HttpServer): PlatformRouter {
  const fastify = fastifyOf(adapter);
  if (fastify) return fastifyRouter(fastify);
  return adapter.getType() === 'express' ? expressRouter(adapter) : nodeRouter(adapter);
}

function expressRouter(adapter: HttpServer): PlatformRouter {
  const app = adapter.getInstance() as { request: object; response: object };
  let layers: ReturnType<typeof expressLayers> | undefined;
  return {
    Request: withPrototype(IncomingMessage, app.request),
    Response: withPrototype(ServerResponse, app.response),
    isTaken(method, path, other) {
      const { routes, mounts } = (layers ??= expressLayers(adapter));
      return (
        [method, '_all'].some((verb) => routes.has(`${verb} ${path}`.toLowerCase())) ||
        mounts.some((layer) => layer.match(path) && !layer.match(other()))
      );
    },
    goesElsewhere(method, path, own) {
      const chosen = expressStackOf(adapter).find(
        (layer) =>
          (layer.route?.methods[method.toLowerCase()] ?? layer.route?.methods._all) &&
          hasHandler(layer, isControllerRoute) &&
          layer.match(path),
      );
      return chosen !== undefined && chosen.route?.path !== own.full;
    },
  };
}

/** Each route is its verb and path, in lower case and with no slash at the end, as Express compares them by default. */
function expressLayers(adapter: HttpServer): { routes: Set<string>; mounts: ExpressLayer[] } {
  const stack = expressStackOf(adapter);
  const routes = stack.flatMap(({ route }) =>
    Object.keys(route?.methods ?? {}).flatMap((verb) =>
      [route?.path].flat().map((path) => `${verb} ${String(path).replace(/\/$/, '')}`.toLowerCase()),
    ),
  );
  return { routes: new Set(routes), mounts: stack.filter(({ route, slash }) => !route && !slash) };
}

/** Express sets the prototype of each request and response, which is slow unless they have that one from the start. */
function withPrototype<Base extends new (argument: never) => object>(base: Base, prototype: object): Base {
  // `Reflect.construct` would be just as slow.
  function Made(this: object, argument: unknown): void {
    Reflect.apply(base, this, [argument]);
  }
  Made.prototype = prototype;
  return Made as unknown as Base;
}

function fastifyRouter(app: Fastify): PlatformRouter {
  return {
    Request: IncomingMessage,
    Response: ServerResponse,
    maxParamLength: app.initialConfig.routerOptions?.maxParamLength ?? app.initialConfig.maxParamLength,
    isTaken(method, url) {
      const found = app.findRoute({ method, url });
      return found !== null && Object.keys(found.params).length === 0;
    },
    goesElsewhere: (method, url, own) => isOtherRoute(app.findRoute({ method, url }), url, own),
  };
}

/** In the router of `@nestjs/platform-node`: either a table of routes, or one middleware. */
interface NodeLayer {
  readonly table?: { lookup(method: string, path: string): { handlers: unknown[]; params: object } | null };
  /** `null` for middleware on the root. */
  readonly matcher?: ((path: string) => unknown) | null;
  /** Whether it is mounted on a path and on all below it. */
  readonly isMount?: boolean;
}

function nodeRouter(adapter: HttpServer): PlatformRouter {
  const platform = '@nestjs/platform-node';
  // This class knows the adapter's query parser and trusted proxies.
  const { requestClass } = adapter as { requestClass?: typeof IncomingMessage };
  const { stack } = adapter.getInstance() as { stack?: NodeLayer[] };
  assertInternal(requestClass && 'path' in requestClass.prototype, platform, 'NodeAdapter.requestClass');
  assertInternal(Array.isArray(stack), platform, 'NodeRouter.stack');
  for (const { table, matcher, isMount } of stack) {
    if (table) assertMethods(table, platform, 'RouteTable', ['lookup']);
    else assertInternal(matcher !== undefined && isMount !== undefined, platform, "a layer's matcher");
  }
  // The router matches a partly decoded path, which the request's getter `path` computes.
  const routingPath = (url: string): string => Reflect.get(requestClass.prototype, 'path', { url }) as string;
  return {
    Request: requestClass,
    Response: ServerResponse,
    isTaken(method, url, other) {
      const path = routingPath(url);
      return stack.some(({ table, matcher, isMount }) => {
        if (!table) return isMount && matcher?.(path) && !matcher(routingPath(other()));
        const found = table.lookup(method, path);
        // A value that is too long for the router gives a match with no handler.
        return found !== null && found.handlers.length > 0 && Object.keys(found.params).length === 0;
      });
    },
    goesElsewhere: (method, url, own) =>
      isOtherRoute(stack.map(({ table }) => table?.lookup(method, routingPath(url))).find(Boolean), url, own),
  };
}

/** These routers do not name the route that they have found, but any other than ours finds other parameters in the path. */
function isOtherRoute(
  found: { params: object } | null | undefined,
  path: string,
  own: EndpointPath,
): boolean {
  const ours = own.valuesIn(path)?.map((value) => unescape(value));
  return found ? !isSameJson(Object.values(found.params), ours) : false;
}
