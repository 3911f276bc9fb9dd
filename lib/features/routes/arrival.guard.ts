import type { CanActivate, ExecutionContext } from '@nestjs/common';
import { ROUTES_ONLY } from '../../nest/pipeline/suppliers.js';
import { type Journey, journeyOf, type PlatformRequest } from './journey.js';

/**
 * The first global guard of an app that has route tools. It lets every other request pass. Only the router knows
 * which handler a URL leads to, so this is where a call is stopped whose arguments have led it to another.
 */
export class ArrivalGuard implements CanActivate {
  readonly [ROUTES_ONLY] = true;

  canActivate(context: ExecutionContext): boolean {
    if (context.getType() !== 'http') return true;
    const request = context.getArgByIndex<PlatformRequest | undefined>(0);
    const journey = journeyOf(request);
    // Once it has been let in, a `next()` is the handler's own doing.
    if (!request || !journey || journey.outcome === 'admitted') return true;

    journey.outcome = isMeant(journey, context, request) ? 'arrived' : 'diverted';
    if (journey.outcome === 'diverted') return false;
    journey.onArrival(request);
    return true;
  }
}

function isMeant(
  { route, params = {} }: Journey,
  context: ExecutionContext,
  request: PlatformRequest,
): boolean {
  const handler = context.getHandler();
  // A constructor may have bound the handler, or a tracing agent wrapped it.
  const isHandler = handler === route.handler || handler.name.replace(/^bound /, '') === route.key;
  return (
    isHandler &&
    context.getClass() === route.type &&
    Object.entries(params).every(([name, value]) => String(request.params[name]) === value)
  );
}
