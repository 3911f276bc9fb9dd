import type { Type } from '@nestjs/common';
import { DEFAULT_PATH, type McpEndpointOptions } from './endpoint.options.js';
import { HttpEndpoints } from './http-endpoints.js';
import { ownController } from './own-controller.js';

/** The route of one endpoint. */
export function endpointController(endpoint: McpEndpointOptions): Type {
  return ownController({
    name: 'McpController',
    path: endpoint.path ?? DEFAULT_PATH,
    decorators: endpoint.decorators,
    service: HttpEndpoints,
    handle: (endpoints, request, reply) => endpoints.handle(endpoint, request, reply),
  });
}
