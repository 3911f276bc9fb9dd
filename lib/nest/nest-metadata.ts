import { UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import * as constants from '@nestjs/common/constants.js';
import { assertInternal } from '../support/internals.js';

/** What Nest's router puts a route's path together with. Swagger uses it too. */
export { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';

/** The keys under which Nest's own decorators store what they know. */
export const NEST = {
  guards: enhancerKey('GUARDS_METADATA', UseGuards),
  interceptors: enhancerKey('INTERCEPTORS_METADATA', UseInterceptors),
  pipes: enhancerKey('PIPES_METADATA', UsePipes),
  filters: enhancerKey('EXCEPTION_FILTERS_METADATA', UseFilters),
  caught: key('FILTER_CATCH_EXCEPTIONS'),
  routeArguments: key('ROUTE_ARGS_METADATA'),
  parameterTypes: key('PARAMTYPES_METADATA'),
  optionalDependencies: key('OPTIONAL_DEPS_METADATA'),
  propertyDependencies: key('PROPERTY_DEPS_METADATA'),
  scope: key('SCOPE_OPTIONS_METADATA'),
  host: key('HOST_METADATA'),
  path: key('PATH_METADATA'),
  method: key('METHOD_METADATA'),
  version: key('VERSION_METADATA'),
  sse: key('SSE_METADATA'),
  modulePath: key('MODULE_PATH'),
} as const;

/** What a parameter decorator of Nest's stores. Its key is `<type>:<index>`. */
export interface RouteArgument {
  index: number;
  data?: unknown;
  pipes?: unknown[];
  schema?: unknown;
  factory?: (data: unknown, context: unknown) => unknown;
}

export function listAt<Item = unknown>(key: string, target: object): Item[] {
  return (Reflect.getMetadata(key, target) as Item[] | undefined) ?? [];
}

/** In CommonJS a missing export is `undefined`, and nothing is ever stored under that. */
function key(name: keyof typeof constants): string {
  const value: unknown = constants[name];
  assertInternal(typeof value === 'string', '@nestjs/common', `the constant ${name}`);
  return value;
}

/** Tries the decorator out. Guards that Nest kept anywhere else would read as no guards. */
function enhancerKey(name: keyof typeof constants, use: (enhancer: never) => ClassDecorator): string {
  class Probe {}
  use(Probe as never)(Probe);
  const stored: unknown = Reflect.getMetadata(key(name), Probe);
  assertInternal(Array.isArray(stored) && stored[0] === Probe, '@nestjs/common', `the list under ${name}`);
  return key(name);
}
