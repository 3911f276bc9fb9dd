import type { Type } from '@nestjs/common';
import { ownController } from '../../nest/own-route.js';
import { DEFAULT_PATH, type McpEndpointOptions } from './endpoint.options.js';
import { HttpEndpoints } from './http-endpoints.js';

const endpoints = new WeakMap<Type, McpEndpointOptions>();

/** The route of one endpoint. */
export function endpointController(endpoint: McpEndpointOptions): Type {
  const controller = ownController({
    name: 'McpController',
    path: endpoint.path ?? DEFAULT_PATH,
    decorators: endpoint.decorators,
    service: HttpEndpoints,
    handle: (service, request, reply) => service.handle(endpoint, request, reply),
  });
  endpoints.set(controller, endpoint);
  return controller;
}

/** `undefined` for any other controller. */
export function endpointOf(controller: Type): McpEndpointOptions | undefined {
  return endpoints.get(controller);
}
