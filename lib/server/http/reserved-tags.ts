/// <reference types="reflect-metadata" />
import { decorateMethod, GUARDS_KEY, isNestKey } from '../../nest/nest-metadata.js';
import type { TagChoice } from '../../tool/tool-filter.js';
import type { McpEndpointOptions } from './endpoint.options.js';

/** The metadata of decorators that open a route, or that have nothing to do with who may use it. */
const RESTRICTS_NOBODY = /public|skip|anonym|unprotected|no.?auth|^THROTTLER:|^swagger\/|^cache_module:/i;

/** An endpoint without `tags` leaves out those of the endpoints that let in fewer callers than the rest. */
export function withReservedTags(
  endpoints: readonly McpEndpointOptions[],
): (McpEndpointOptions & TagChoice)[] {
  const reserved = endpoints.flatMap((endpoint) =>
    endpoint.tags && isRestricted(endpoint) ? endpoint.tags : [],
  );
  const exceptTags = [...new Set(reserved)];
  return endpoints.map((endpoint) =>
    endpoint.tags || exceptTags.length === 0 ? endpoint : { ...endpoint, exceptTags },
  );
}

/** Metadata counts as well as a guard, since `Roles('admin')` is how a global guard is told to restrict a route. */
function isRestricted({ resource, decorators = [] }: McpEndpointOptions): boolean {
  class Probe {
    handle(): void {}
  }
  decorateMethod(Probe, 'handle', decorators);
  const restricts = (key: unknown): boolean =>
    key === GUARDS_KEY || !(isNestKey(key) || RESTRICTS_NOBODY.test(String(key)));
  return resource !== undefined || Reflect.getOwnMetadataKeys(Probe.prototype.handle).some(restricts);
}
