import type { IncomingMessage, ServerResponse } from 'node:http';
import type { HttpServer } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { type Fastify, fastifyOf } from './own-route.js';

/** Node's request, as Nest middleware gets it on every platform. `ip` follows the app's setting for proxies. */
export type NodeRequest = IncomingMessage & { ip?: string };

type Middleware = (request: NodeRequest, response: ServerResponse, next: (error?: unknown) => void) => void;

/** Calls `use` once the app has its HTTP adapter, which a testing module gets late. An app without HTTP never does. */
export function whenAdapterIsSet(host: HttpAdapterHost, use: (adapter: HttpServer) => void): void {
  if (host.httpAdapter) use(host.httpAdapter);
  else host.init$.subscribe(() => host.httpAdapter && use(host.httpAdapter));
}

/** Adds a middleware that runs before all of the app's own. Call it while the providers are created, ahead of `main.ts`. */
export function useFirst(adapter: HttpServer, middleware: Middleware): void {
  const fastify = fastifyOf(adapter);
  if (fastify) useFirstOnFastify(fastify, middleware);
  else adapter.use(middleware);
}

/**
 * An app's first middleware slows down all of its routes on Fastify, so ours starts as a hook. But Fastify runs all
 * middleware in one hook, which is ahead of ours if `use` exists already. So once the app adds any, ours goes before it.
 */
function useFirstOnFastify(fastify: Fastify, middleware: Middleware): void {
  // Noted for each request, since middleware may not reach a plugin that was registered before it, and a hook does.
  const passed = Symbol('passed as middleware');
  fastify.addHook(
    'onRequest',
    (request: { raw: NodeRequest; ip: string }, reply: { raw: ServerResponse }, done: () => void) => {
      if (passed in request.raw) return done();
      request.raw.ip = request.ip;
      middleware(request.raw, reply.raw, done);
    },
  );
  const { use } = fastify;
  if (!use) return;
  let isAdded = false;
  const noting: Middleware = (request, response, next) => {
    (request as { [passed]?: true })[passed] = true;
    middleware(request, response, next);
  };
  fastify.use = function (...given) {
    if (!isAdded) use.call(fastify, noting);
    isAdded = true;
    return use.apply(this, given);
  };
}

/** A request's URL without its query. */
export function pathOf({ url = '' }: { url?: string }): string {
  const end = url.indexOf('?');
  return end < 0 ? url : url.slice(0, end);
}
