import { Injectable, type PipeTransform, type ScopeOptions, type Type } from '@nestjs/common';
import type { Operation, OperationParts } from '../call/operation.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import type { ToolOptions } from '../tool/tool.options.js';
import { ENHANCER_KEYS, NEST, type RouteArgument, routeArgumentsOf } from './nest-metadata.js';

// Strings, so that the ESM and the CommonJS build read each other's classes.
const CLASS_OPTIONS = 'nestjs-mcp-tools:class';
const DECLARATIONS = 'nestjs-mcp-tools:methods';
const PARAMETERS = 'nestjs-mcp-tools:parameters';

/** The options of `@EnableTool`. `scope` and `durable` are those of `@Injectable`. */
export interface EnableToolOptions extends ScopeOptions {
  /** Goes in front of each tool's name: `'orders'` makes `find` into `orders_find`. */
  prefix?: string;
  /** Added to the tags of everything that the class declares. */
  tags?: readonly string[];
}

/** A method decorator that checks the first parameter against the input schema, if there is one. */
export type InputDecorator<Input> = [Input] extends [undefined]
  ? MethodDecorator
  : <Handler extends (input: InferSchema<Input>, ...rest: never[]) => unknown>(
      target: object,
      key: string | symbol,
      descriptor: TypedPropertyDescriptor<Handler>,
    ) => void;

/**
 * Marks a class whose methods are tools, resources or prompts. It implies `@Injectable()`. The class also
 * serves the `@Tool` methods that it inherits, and a base class needs no `@EnableTool`.
 *
 * List the class as a provider in any form (a class, `useClass`, `useValue`, `useFactory` or `useExisting`),
 * or let the scan of `basePackages` find it:
 * - The scan reads a file's text before it runs the file. It never runs the entry file, tests (`*.spec.ts`,
 *   `*.test.ts`, `*.e2e-spec.ts`), declarations, `node_modules`, or a file that declares no tool class.
 * - A class that a module lists as a provider or a controller stays in that module, and is served once. A
 *   factory counts as listing the class only if the class is its token.
 * - If the app does not import that module, as with one that is only for development, the class is left out.
 *   Such modules are found by their text, in `basePackages` and in the `*.module.ts` files below the file
 *   that calls `forRoot` or above a tool's file. The class has to be named in `providers` or `controllers`,
 *   or in a constant or a barrel file that those name. A list that a function makes is not seen.
 */
export function EnableTool(options: EnableToolOptions = {}): ClassDecorator {
  return (type) => {
    const { scope, durable } = options;
    // Without a scope of its own, it must not reset that of an `@Injectable` or a `@Controller` below it.
    if (scope !== undefined || durable !== undefined) Injectable({ scope, durable })(type);
    else if (!Reflect.hasOwnMetadata(NEST.scope, type)) Injectable()(type);
    Reflect.defineMetadata(CLASS_OPTIONS, options, type);
  };
}

/**
 * Makes an instance or static method a tool. It is a compile error if the first parameter's type does not fit
 * the `inputSchema`.
 *
 * A plain parameter has to keep its name in the build. Where a minifier or esbuild may have renamed it, the
 * boot stops and asks for `@ToolParam('name')`.
 */
export function Tool<Input extends ToolSchema | undefined = undefined>(
  options: ToolOptions<Input> = {},
): InputDecorator<Input> {
  return markMethod('tool', options);
}

/** Makes a parameter one field of the input. A string, number, boolean, `Date` or DTO needs no schema. */
export function ToolParam(
  name: string,
  schema?: ToolSchema,
  ...pipes: (PipeTransform | Type<PipeTransform>)[]
): ParameterDecorator {
  return markParameter({ name, schema, pipes });
}

/** Gives a parameter the call's `ToolContext`. */
export function ToolCtx(): ParameterDecorator {
  return markParameter({ context: true });
}

export type Method = (...args: unknown[]) => unknown;

type ParameterMark = { context: true } | { name: string; schema?: ToolSchema; pipes: unknown[] };

/** How a feature's decorator makes an operation of a method. */
interface OperationBuilder {
  build(options: never, parts: OperationParts): Operation;
  /** The input of every method of this kind. */
  readonly inputSchema?: ToolSchema;
  /** It does not get the tags of its class. */
  readonly isUntagged?: boolean;
}

/** One decorated method. */
export interface Declaration {
  /** `'tool'`, or a kind that a feature serves, such as `'resource'`. */
  readonly kind: string;
  /** For a kind of a feature's. */
  readonly builder?: OperationBuilder;
  readonly key: string;
  readonly isStatic: boolean;
  /** The prototype that has the method, or for a static method the class. */
  readonly holder: object;
  readonly options: object;
  /** The method before any later decorator wrapped it, for the names of its parameters. */
  readonly original: Method;
  readonly routeArguments: readonly RouteArgument[];
}

/** The options of `@EnableTool`. They are inherited, so a subclass that replaces a tool class keeps its tools. */
export function classOptionsOf(type: unknown): EnableToolOptions | undefined {
  return typeof type === 'function'
    ? (Reflect.getMetadata(CLASS_OPTIONS, type) as EnableToolOptions | undefined)
    : undefined;
}

/** Whether a class has `@EnableTool` itself, and not only through a base class. */
export function isMarkedItself(type: unknown): type is Type {
  return typeof type === 'function' && Reflect.hasOwnMetadata(CLASS_OPTIONS, type);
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
 * The function that enhancers see. A decorator above ours may have wrapped the method without copying its metadata.
 * That would drop its guards and roles, so this copies them to the wrapper.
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

/** What `@ToolParam` and `@ToolCtx` have said of a method's parameters, by index. */
export function parameterMarksOf(holder: object, key: string | symbol): Map<number, ParameterMark> {
  return Reflect.getOwnMetadata(PARAMETERS, holder, key) ?? new Map();
}

/** The decorator that declares a method. A feature makes its own decorators with it. */
export function markMethod(
  kind: string,
  options: object,
  builder?: OperationBuilder,
): (holder: object, key: string | symbol, descriptor?: { value?: unknown }) => void {
  return (holder, key, descriptor) => {
    const isStatic = typeof holder === 'function';
    const type = isStatic ? holder : holder.constructor;
    const original = descriptor?.value;
    if (typeof original !== 'function' || typeof key !== 'string')
      throw new Error(
        `${type.name}.${String(key)}: only a named method can be a ${kind}. Write it as a method.`,
      );
    const own = ownDeclarations(type);
    // A method may have several of these decorators.
    const earlier = own.find((other) => other.key === key && other.isStatic === isStatic);
    const routeArguments = earlier?.routeArguments ?? takeRouteArguments(holder, key);
    const declaration = { kind, builder, key, isStatic, holder, options, original, routeArguments };
    Reflect.defineMetadata(DECLARATIONS, [...own, declaration], type);
  };
}

function markParameter(mark: ParameterMark): ParameterDecorator {
  return (holder, key = 'constructor', index) => {
    const marks = new Map(parameterMarksOf(holder, key)).set(index, mark);
    Reflect.defineMetadata(PARAMETERS, marks, holder, key);
  };
}

function ownDeclarations(type: object): Declaration[] {
  return (Reflect.getOwnMetadata(DECLARATIONS, type) as Declaration[] | undefined) ?? [];
}

/** For a static method, Nest writes to the global `Function`. Remove that, or a namesake elsewhere would find it. */
function takeRouteArguments(holder: object, key: string): RouteArgument[] {
  if (!Reflect.hasOwnMetadata(NEST.routeArguments, holder.constructor, key)) return [];
  const found = routeArgumentsOf(holder.constructor, key);
  if (typeof holder === 'function') Reflect.deleteMetadata(NEST.routeArguments, holder.constructor, key);
  return found;
}
