import {
  All,
  Controller,
  Inject,
  Req,
  Res,
  SetMetadata,
  StreamableFile,
  type Type,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { decorateMethod } from '../../support/decorate-method.js';
import type { PlatformReply, PlatformRequest } from './exchange.js';
import { isNestKey } from './route-metadata.js';
import { OWN_ROUTE } from './route-order.js';

interface OwnRoute<Service> {
  /** The name of the class, which the app's guards and Nest's log see. */
  readonly name: string;
  readonly path: string;
  readonly decorators?: readonly (MethodDecorator | ClassDecorator)[];
  readonly service: Type<Service>;
  handle(service: Service, request: PlatformRequest, reply: PlatformReply): Promise<void>;
}

/** A route of ours. It is behind the app's middleware and enhancers, and writes its own response. */
export function ownController<Service>(route: OwnRoute<Service>): Type {
  @Controller({ path: route.path, version: VERSION_NEUTRAL })
  class OwnController {
    constructor(@Inject(route.service) private readonly service: Service) {}

    @All()
    @SetMetadata(OWN_ROUTE, true)
    // Swagger would list it once for each HTTP method.
    @SetMetadata('swagger/apiExcludeEndpoint', { disable: true })
    // For a cache that keeps the value below all the same, because another interceptor has wrapped it.
    @SetMetadata('cache_module:cache_ttl', 1)
    async handle(@Req() request: PlatformRequest, @Res() reply: PlatformReply): Promise<object> {
      await route.handle(this.service, request, reply);
      // It is not sent, but an interceptor may read a field of it. If a global `CacheInterceptor` kept it, later
      // requests would get no answer, and that never keeps a file.
      return request.method === 'GET' ? new StreamableFile(Buffer.alloc(0)) : {};
    }
  }

  Object.defineProperty(OwnController, 'name', { value: route.name });
  // A guard would run twice if it were on the class as well.
  decorateMethod(OwnController, 'handle', route.decorators ?? [], isNestKey);
  return OwnController;
}
