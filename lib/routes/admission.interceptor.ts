import { ServerResponse } from 'node:http';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { map, NEVER, type Observable } from 'rxjs';
import { listAt, NEST } from '../method/nest-metadata.js';
import { ROUTES_ONLY } from '../method/pipeline/suppliers.js';
import { withoutExcluded } from '../schema/excluded-fields.js';
import { journeyOf, type PlatformRequest } from './journey.js';
import type { Route } from './route.js';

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

    const reply = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
    const response = reply.raw ?? reply;
    // A guard has answered, and the caller is told of a refusal, so the handler must not act after all.
    if (response.headersSent) return NEVER;
    journey.outcome = 'admitted';
    journey.onAdmission();
    if (!journey.isCheck) return next.handle().pipe(map(withoutExcluded));
    response.statusCode = CHECK_STATUS;
    // Past any middleware that wraps `end`, so that no cache keeps this as the route's answer.
    Reflect.apply(ServerResponse.prototype.end, response, []);
    return NEVER;
  },
};

/** Puts `ADMISSION` ahead of a route's own interceptors, for an app that has no global ones. */
export function interceptFirst({ type, handler }: Pick<Route, 'type' | 'handler'>): void {
  const holder = listAt(NEST.interceptors, type).length > 0 ? type : handler;
  const others = listAt(NEST.interceptors, holder).filter((interceptor) => interceptor !== ADMISSION);
  Reflect.defineMetadata(NEST.interceptors, [ADMISSION, ...others], holder);
}
