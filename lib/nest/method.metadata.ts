import type { ScopeOptions, Type } from '@nestjs/common';
import type { ContentKind } from '../resources/content.operations.js';
import type { ToolSchema } from '../schema/schema.types.js';
import { NEST, type RouteArgument } from './nest-metadata.js';

/** The options of `@EnableTool`. `scope` and `durable` are those of `@Injectable`. */
export interface EnableToolOptions extends ScopeOptions {
  /** Goes in front of each tool's name: `'orders'` makes `find` into `orders_find`. */
  prefix?: string;
  /** Added to the tags of everything that the class declares. */
  tags?: readonly string[];
}

export type Method = (...args: unknown[]) => unknown;

export type ParameterMark = { context: true } | { name: string; schema?: ToolSchema; pipes: unknown[] };

/** One decorated method. */
export interface Declaration {
  readonly kind: 'tool' | ContentKind;
  readonly key: string;
  readonly isStatic: boolean;
  /** The prototype that has the method, or for a static method the class. */
  readonly holder: object;
  readonly options: object;
  /** The method before any later decorator wrapped it, for the names of its parameters. */
  readonly original: Method;
  readonly routeArguments: Record<string, RouteArgument>;
}

// Strings, so that the ESM and the CommonJS build read each other's classes.
const CLASS_OPTIONS = 'nestjs-mcp-tools:class';
const DECLARATIONS = 'nestjs-mcp-tools:methods';
const PARAMETERS = 'nestjs-mcp-tools:parameters';
const ENHANCER_KEYS: unknown[] = [NEST.guards, NEST.interceptors, NEST.pipes, NEST.filters];

export function markClass(type: object, options: EnableToolOptions): void {
  Reflect.defineMetadata(CLASS_OPTIONS, options, type);
}

/** Inherited too, so a subclass that stands in for a tool class has its tools. */
export function classOptionsOf(type: unknown): EnableToolOptions | undefined {
  return typeof type === 'function'
    ? (Reflect.getMetadata(CLASS_OPTIONS, type) as EnableToolOptions | undefined)
    : undefined;
}

export function isMarkedItself(type: unknown): type is Type {
  return typeof type === 'function' && Reflect.hasOwnMetadata(CLASS_OPTIONS, type);
}

export function markMethod(
  kind: Declaration['kind'],
  options: object,
  holder: object,
  key: string,
  original: Method,
): void {
  const isStatic = typeof holder === 'function';
  const type = isStatic ? holder : holder.constructor;
  const own = ownDeclarations(type);
  const twin = own.find((other) => other.key === key && other.isStatic === isStatic);
  const routeArguments = twin?.routeArguments ?? takeRouteArguments(holder, key);
  Reflect.defineMetadata(
    DECLARATIONS,
    [...own, { kind, key, isStatic, holder, options, original, routeArguments }],
    type,
  );
}

/** A class's decorated methods, with those that it inherits and does not declare again. */
export function declarationsOf(type: unknown): Declaration[] {
  if (typeof type !== 'function') return [];
  const own = ownDeclarations(type);
  const inherited = declarationsOf(Object.getPrototypeOf(type)).filter(
    ({ key, isStatic }) => !own.some((other) => other.key === key && other.isStatic === isStatic),
  );
  return [...inherited, ...own];
}

/**
 * The function that enhancers see. A decorator above ours may have wrapped the method without copying its metadata,
 * which would drop its guards and roles, so that is made up for.
 */
export function handlerOf({ holder, key, original }: Declaration): Method {
  const handler = (holder as Record<string, Method>)[key] as Method;
  if (handler === original) return handler;
  for (const name of Reflect.getOwnMetadataKeys(original) as unknown[]) {
    const [inner, outer] = [original, handler].map((method): unknown => Reflect.getOwnMetadata(name, method));
    const isEnhancers = ENHANCER_KEYS.includes(name) && Array.isArray(inner) && Array.isArray(outer);
    Reflect.defineMetadata(
      name,
      isEnhancers ? [...new Set([...inner, ...outer])] : (outer ?? inner),
      handler,
    );
  }
  return handler;
}

export function markParameter(
  holder: object,
  key: string | symbol,
  index: number,
  mark: ParameterMark,
): void {
  Reflect.defineMetadata(
    PARAMETERS,
    new Map(parameterMarksOf({ holder, key })).set(index, mark),
    holder,
    key,
  );
}

export function parameterMarksOf({
  holder,
  key,
}: {
  holder: object;
  key: string | symbol;
}): Map<number, ParameterMark> {
  return (
    (Reflect.getOwnMetadata(PARAMETERS, holder, key) as Map<number, ParameterMark> | undefined) ?? new Map()
  );
}

function ownDeclarations(type: object): Declaration[] {
  return (Reflect.getOwnMetadata(DECLARATIONS, type) as Declaration[] | undefined) ?? [];
}

/** For a static method, Nest writes to the global `Function`, where the next class would find it. */
function takeRouteArguments(holder: object, key: string): Record<string, RouteArgument> {
  const found = Reflect.getOwnMetadata(NEST.routeArguments, holder.constructor, key) as
    Declaration['routeArguments'] | undefined;
  if (typeof holder === 'function') Reflect.deleteMetadata(NEST.routeArguments, holder.constructor, key);
  return found ?? {};
}
