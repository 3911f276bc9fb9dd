/// <reference types="reflect-metadata" />
import { All, type NestInterceptor, UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import * as constants from '@nestjs/common/constants.js';
import type { Decorators } from '../call/operation.js';
import { assertInternal } from '../support/errors.js';

/** Builds the path of a route from its parts, for Nest's router and for Swagger. */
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

/** The keys whose values are lists of enhancers. */
export const ENHANCER_KEYS: readonly unknown[] = [NEST.guards, NEST.interceptors, NEST.pipes, NEST.filters];

/** The keys that mark a controller's method as a route. */
const ROUTE_KEYS = keysWrittenBy('@All', All());

/** The form of the compiler's keys, and of those of Nest's other decorators, such as `@Header`. */
const RESERVED_KEY = /^(__\w+__|design:\w+)$/;

/** What one of Nest's parameter decorators has stored. */
export interface RouteArgument {
  /** Which decorator it was. Compare it with the result of `decoratorKind`. */
  readonly kind: string;
  readonly index: number;
  readonly data?: unknown;
  readonly pipes?: unknown[];
  readonly schema?: unknown;
  readonly factory?: (data: unknown, context: unknown) => unknown;
}

/** The list under a metadata key, or an empty one. */
export function listAt<Item = unknown>(key: string, target: object): Item[] {
  return (Reflect.getMetadata(key, target) as Item[] | undefined) ?? [];
}

/** Whether a method has `@Get()`, `@Post()` or the like. */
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

/** The decorated parameters of a method, including those that it inherits. */
export function routeArgumentsOf(type: object, method: string): RouteArgument[] {
  const stored: Record<string, RouteArgument> = Reflect.getMetadata(NEST.routeArguments, type, method) ?? {};
  // Each key is `<kind>:<index>`.
  return Object.entries(stored).map(([slot, argument]) => ({ ...argument, kind: slot.split(':')[0] ?? '' }));
}

/** The `kind` that Nest stores for a parameter decorator. The numbers are private, so this applies it to find out. */
export function decoratorKind(
  name: string,
  decorator: ParameterDecorator,
  isIntact: (argument: RouteArgument) => unknown = () => true,
): string {
  class Probe {}
  decorator(Probe.prototype, 'method', 1);
  const [argument] = routeArgumentsOf(Probe, 'method');
  const isAsExpected = argument?.kind && argument.index === 1 && isIntact(argument);
  assertInternal(isAsExpected, '@nestjs/common', `the metadata of ${name}`);
  return argument.kind;
}

/** Like `@UseInterceptors` on a controller, but ahead of the interceptors that it has. */
export function prependInterceptor(controller: object, interceptor: NestInterceptor): void {
  const others = listAt(NEST.interceptors, controller).filter((other) => other !== interceptor);
  Reflect.defineMetadata(NEST.interceptors, [interceptor, ...others], controller);
}

/** Decorates a method in the order listed, and copies the metadata to the class, where a guard may also look for it. */
export function decorateMethod(
  type: { prototype: object },
  name: string,
  decorators: Decorators,
  staysOnMethod: (key: unknown) => boolean = () => false,
): void {
  const { prototype } = type;
  const descriptor = Object.getOwnPropertyDescriptor(prototype, name) as PropertyDescriptor;
  // Reversed, since `Reflect.decorate` starts with the last.
  const reversed = decorators.toReversed() as MethodDecorator[];
  const decorated = Reflect.decorate(reversed, prototype, name, descriptor);
  Object.defineProperty(prototype, name, decorated);
  const method = decorated.value as object;
  for (const key of Reflect.getOwnMetadataKeys(method) as unknown[])
    if (!staysOnMethod(key)) Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), type);
}

/** What decorators would put on a route: whether a guard, and the keys of the metadata that is not Nest's own. */
export function effectsOf(decorators: Decorators): { hasGuard: boolean; appKeys: unknown[] } {
  class Probe {
    handle(): void {}
  }
  decorateMethod(Probe, 'handle', decorators);
  const keys: unknown[] = Reflect.getOwnMetadataKeys(Probe.prototype.handle);
  return { hasGuard: keys.includes(NEST.guards), appKeys: keys.filter((key) => !isNestKey(key)) };
}

/** In CommonJS a missing export is `undefined`, and nothing is ever stored under that. */
function key(name: keyof typeof constants): string {
  const value: unknown = constants[name];
  assertInternal(typeof value === 'string', '@nestjs/common', `the constant ${name}`);
  return value;
}

/** Checks that the decorator uses the key. If Nest kept guards elsewhere, tools would run unguarded. */
function enhancerKey(name: keyof typeof constants, use: (enhancer: never) => ClassDecorator): string {
  class Probe {}
  use(Probe as never)(Probe);
  const stored: unknown = Reflect.getMetadata(key(name), Probe);
  assertInternal(Array.isArray(stored) && stored[0] === Probe, '@nestjs/common', `the list under ${name}`);
  return key(name);
}

/** Applies a decorator to a throwaway method, and returns the keys that it wrote. */
function keysWrittenBy(name: string, decorator: MethodDecorator): unknown[] {
  const holder = { method(): void {} };
  decorator(holder, 'method', { value: holder.method });
  const keys: unknown[] = Reflect.getOwnMetadataKeys(holder.method);
  assertInternal(keys.length > 0, '@nestjs/common', `the metadata that ${name} puts on a method`);
  return keys;
}
