import { All, Controller, Inject, Req, Res, SetMetadata, type Type, VERSION_NEUTRAL } from '@nestjs/common';
import { decorateMethod } from '../../support/decorate-method.js';
import { DEFAULT_PATH, type McpEndpointOptions } from './endpoint.options.js';
import { HttpEndpoints } from './http-endpoints.js';
import { isNestKey } from './route-metadata.js';
import { OWN_ROUTE } from './route-order.js';

/** The route of one endpoint. */
export function endpointController(endpoint: McpEndpointOptions): Type {
  @Controller({ path: endpoint.path ?? DEFAULT_PATH, version: VERSION_NEUTRAL })
  class McpController {
    constructor(@Inject(HttpEndpoints) private readonly endpoints: HttpEndpoints) {}

    @All()
    @SetMetadata(OWN_ROUTE, true)
    // Swagger would list it once for each HTTP method.
    @SetMetadata('swagger/apiExcludeEndpoint', { disable: true })
    async handle(@Req() request: never, @Res() reply: never): Promise<object> {
      await this.endpoints.handle(endpoint, request, reply);
      // It is not sent. An interceptor may read a field of whatever a handler returns.
      return {};
    }
  }

  // A guard would run twice if it were on the class as well.
  decorateMethod(McpController, 'handle', endpoint.decorators ?? [], isNestKey);
  return McpController;
}
