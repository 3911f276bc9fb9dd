import type { NestInterceptor } from '@nestjs/common';
import type { ToolExecutionContext } from './tool-execution-context.js';

/** Nest's `CacheInterceptor`, and its subclasses, take their key from this method. */
interface Cache extends NestInterceptor {
  trackBy(context: ToolExecutionContext): unknown;
}

const URL_PARTS: PropertyKey[] = ['url', 'originalUrl', 'path', 'route', 'routeOptions'];

export function isCache(interceptor: NestInterceptor): interceptor is Cache {
  return 'trackBy' in interceptor && typeof interceptor.trackBy === 'function';
}

/**
 * Leaves out the caches that make their key from the request's URL. All the tools that are called for one request have
 * the same URL, so each would get the result of the first.
 */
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
