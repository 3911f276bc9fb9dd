import type { ServerResponse } from 'node:http';
import type { CallHandler, ExecutionContext, NestInterceptor, Type } from '@nestjs/common';
import { NEVER, type Observable } from 'rxjs';
import { listAt, NEST } from '../../nest/nest-metadata.js';
import { ROUTES_ONLY } from '../../nest/pipeline/suppliers.js';
import { withoutExcluded } from '../../schema/excluded-fields.js';
import { journeyOf, type PlatformRequest } from './journey.js';

/** Fastify's holds Node's response. */
type Reply = ServerResponse & { raw?: ServerResponse } & Partial<
    Record<'send' | 'json', (body?: unknown) => unknown>
  >;

/** "Precondition Required". It is no success, so no log or middleware takes a check for the action itself. */
const CHECK_STATUS = 428;

/**
 * The first interceptor of a route that is a tool, and so the first code to run once its guards have passed. It lets
 * every other request through.
 */
export const ADMISSION: NestInterceptor & { [ROUTES_ONLY]: true } = {
  [ROUTES_ONLY]: true,

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const request = context.getType() === 'http' ? context.getArgByIndex<PlatformRequest>(0) : undefined;
    const journey = journeyOf(request);
    if (journey?.outcome !== 'arrived') return next.handle();

    const reply = context.getArgByIndex<Reply>(1);
    const response = reply.raw ?? reply;
    // A guard has answered, and the caller is told of a refusal, so the handler must not act after all.
    if (response.headersSent) return NEVER;
    journey.outcome = 'admitted';
    journey.onAdmission();
    if (!journey.isCheck) return (sendWithoutExcluded(reply), next.handle());
    // Through the platform, so that a middleware or a hook that holds something lets go of it.
    response.statusCode = CHECK_STATUS;
    response.setHeader('cache-control', 'no-store');
    if (reply.raw) reply.send?.();
    else response.end();
    return NEVER;
  },
};

/** Covers what a handler returns, what it sends itself, and the body of an error. */
function sendWithoutExcluded(reply: Reply): void {
  const name = reply.raw ? 'send' : 'json';
  const send = reply[name];
  const sendRest = (body: unknown): unknown => send?.call(reply, withoutExcluded(body));
  reply[name] = sendRest;
}

/**
 * Puts `ADMISSION` ahead of a controller's own interceptors, for an app that has no global ones. On a handler it could
 * be lost, since a constructor may replace that with a bound copy.
 */
export function interceptFirst(controller: Type): void {
  const others = listAt(NEST.interceptors, controller).filter((interceptor) => interceptor !== ADMISSION);
  Reflect.defineMetadata(NEST.interceptors, [ADMISSION, ...others], controller);
}
