/// <reference types="reflect-metadata" />
import { All, UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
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

/** What marks a controller's method as a route. */
const ROUTE_KEYS = keysWrittenBy('@All', All());

const ENHANCER_KEYS = Object.entries({ UseGuards, UseInterceptors, UsePipes, UseFilters }).flatMap(
  ([name, use]) => keysWrittenBy(`@${name}`, use(class {} as never)),
);

export const [GUARDS_KEY] = keysWrittenBy('@UseGuards', UseGuards(class {} as never));

/** The form of the compiler's keys, and of those of Nest's other decorators, such as `@Header`. */
const RESERVED_KEY = /^(__\w+__|design:\w+)$/;

export function isControllerRoute(handler: object): boolean {
  return ROUTE_KEYS.every((key) => Reflect.hasMetadata(key, handler));
}

/** Whether a metadata key is Nest's own, and not one that an app has set. */
export function isNestKey(key: unknown): boolean {
  return (
    ROUTE_KEYS.includes(key) ||
    ENHANCER_KEYS.includes(key) ||
    (typeof key === 'string' && RESERVED_KEY.test(key))
  );
}

/** Tries the decorator out, so that no copy of its keys can go stale. */
function keysWrittenBy(name: string, decorator: MethodDecorator): unknown[] {
  const holder = { method(): void {} };
  decorator(holder, 'method', { value: holder.method });
  const keys: unknown[] = Reflect.getOwnMetadataKeys(holder.method);
  assertInternal(keys.length > 0, '@nestjs/common', `the metadata that ${name} puts on a method`);
  return keys;
}

/**
 * Applies decorators from an option to a method, in the order listed. Their metadata is put on the class too, since an
 * app's guard may look for its `@Public()` in either place.
 */
export function decorateMethod(
  type: { prototype: object },
  name: string,
  decorators: readonly (MethodDecorator | ClassDecorator)[],
  staysOnMethod: (key: unknown) => boolean = () => false,
): void {
  const { prototype } = type;
  const descriptor = Object.getOwnPropertyDescriptor(prototype, name) as PropertyDescriptor;
  // Reversed, since `Reflect.decorate` starts with the last.
  const decorated = Reflect.decorate(
    [...decorators].reverse() as MethodDecorator[],
    prototype,
    name,
    descriptor,
  );
  Object.defineProperty(prototype, name, decorated);
  const method = decorated.value as object;
  for (const key of Reflect.getOwnMetadataKeys(method) as unknown[])
    if (!staysOnMethod(key)) Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), type);
}
