import type { Type } from '@nestjs/common';
import type { ToolSchema } from '../../schema/schema.types.js';
import type { ToolOptions } from '../../tool/tool.options.js';

/** The options of `@RouteTool`: on a route those of `@Tool` and `in`, and on a controller only `prefix` and `tags`. */
export interface RouteToolOptions<
  Input extends ToolSchema | undefined = ToolSchema | undefined,
> extends ToolOptions<Input> {
  /** On a controller: goes in front of its tools' names. Default: its name, less `Controller`. */
  prefix?: string;
  /** Where fields go that the route does not declare, as in `{ dry: 'query' }`. `'files'` takes a list of files. */
  in?: Readonly<Record<string, 'query' | 'header' | 'body' | 'file' | 'files'>>;
}

// Strings, so that the ESM and the CommonJS build read each other's classes.
const CLASS_OPTIONS = 'nestjs-mcp-tools:route-class';
const MARKS = 'nestjs-mcp-tools:route-tools';

/**
 * Makes a controller's route a tool. A call enters the app's own HTTP server, so the route's middleware, guards,
 * pipes, interceptors and filters run as they do for a REST client.
 */
export function RouteTool<Input extends ToolSchema | undefined = undefined>(
  options: RouteToolOptions<Input> = {},
): MethodDecorator & ClassDecorator {
  return (holder: object, key?: string | symbol): void => {
    if (key === undefined) return Reflect.defineMetadata(CLASS_OPTIONS, options, holder);
    const type = typeof holder === 'function' ? holder : holder.constructor;
    if (holder === type || typeof key !== 'string')
      throw new Error(`${type.name}.${String(key)}: @RouteTool belongs on a route of a controller.`);
    Reflect.defineMetadata(MARKS, new Map(ownMarks(type)).set(key, options), type);
  };
}

/** The marked methods of a class, by name. One that a subclass overrides is marked only if it is marked again. */
export function routeMarksOf(type: unknown): Map<string, RouteToolOptions> {
  if (typeof type !== 'function' || !Reflect.hasMetadata(MARKS, type)) return new Map();
  const inherited = [...routeMarksOf(Object.getPrototypeOf(type))].filter(
    ([key]) => !Object.hasOwn(type.prototype as object, key),
  );
  return new Map([...inherited, ...(ownMarks(type) ?? [])]);
}

/** The options of a `@RouteTool` on the class itself, or on a base class. */
export function controllerOptionsOf(type: Type): RouteToolOptions | undefined {
  return Reflect.getMetadata(CLASS_OPTIONS, type) as RouteToolOptions | undefined;
}

function ownMarks(type: object): Map<string, RouteToolOptions> | undefined {
  return Reflect.getOwnMetadata(MARKS, type) as Map<string, RouteToolOptions> | undefined;
}
