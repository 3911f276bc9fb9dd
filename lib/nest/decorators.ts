import { Injectable, type PipeTransform, type ScopeOptions, type Type } from '@nestjs/common';
import type { ContentKind } from '../resources/content.operations.js';
import type {
  CompletionOptions,
  PromptOptions,
  ResourceListOptions,
  ResourceOptions,
  ResourceTemplateOptions,
} from '../resources/content.options.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import type { ToolOptions } from '../tool/tool.options.js';
import { NEST, type RouteArgument } from './nest-metadata.js';

/** A method decorator that checks the first parameter against the input schema, if there is one. */
export type InputDecorator<Input> = [Input] extends [undefined]
  ? MethodDecorator
  : <Handler extends (input: InferSchema<Input>, ...rest: never[]) => unknown>(
      target: object,
      key: string | symbol,
      descriptor: TypedPropertyDescriptor<Handler>,
    ) => void;

/** Marks a class whose methods are tools, resources or prompts. It implies `@Injectable()`. */
export function EnableTool(options: EnableToolOptions = {}): ClassDecorator {
  return (type) => {
    const { scope, durable } = options;
    // An `@Injectable({ scope })` or a `@Controller({ scope })` below this decorator keeps its say.
    if (scope !== undefined || durable !== undefined) Injectable({ scope, durable })(type);
    else if (!Reflect.hasOwnMetadata(NEST.scope, type)) Injectable()(type);
    markClass(type, options);
  };
}

/** Makes an instance or static method a tool. */
export function Tool<Input extends ToolSchema | undefined = undefined>(
  options: ToolOptions<Input> = {},
): InputDecorator<Input> {
  return declare('tool', options);
}

/** Makes a parameter one field of the input. A string, number, boolean, `Date` or DTO needs no schema. */
export function ToolParam(
  name: string,
  schema?: ToolSchema,
  ...pipes: (PipeTransform | Type<PipeTransform>)[]
): ParameterDecorator {
  return (holder, key, index) => markParameter(holder, key ?? 'constructor', index, { name, schema, pipes });
}

/** Gives a parameter the call's `ToolContext`. */
export function ToolCtx(): ParameterDecorator {
  return (holder, key, index) => markParameter(holder, key ?? 'constructor', index, { context: true });
}

/** Serves what a method returns at a fixed URI: text, bytes, or data as JSON. */
export function Resource(options: ResourceOptions): InputDecorator<undefined> {
  return declare('resource', options);
}

/** Serves the resources whose URIs match a template. Returning nothing means "not found". */
export function ResourceTemplate<Input extends ToolSchema | undefined = undefined>(
  options: ResourceTemplateOptions<Input>,
): InputDecorator<Input> {
  return declare('template', options);
}

/** Adds a template's resources to `resources/list`. The method returns an array of `{ uri, name }`. */
export function ResourceList(options: ResourceListOptions): InputDecorator<undefined> {
  return declare('list', options);
}

/** Makes a method a prompt. It returns a string, which is one user message, or the messages. */
export function Prompt<Input extends ToolSchema | undefined = undefined>(
  options: PromptOptions<Input> = {},
): InputDecorator<Input> {
  return declare('prompt', options);
}

/** Suggests values for an argument. The method takes a `CompletionInput` and returns strings. */
export function Completion(options: CompletionOptions): InputDecorator<undefined> {
  return declare('completion', options);
}

function declare(kind: Declaration['kind'], options: object) {
  return (holder: object, key: string | symbol, descriptor?: { value?: unknown }): void => {
    if (typeof descriptor?.value !== 'function' || typeof key !== 'string') {
      const owner = typeof holder === 'function' ? holder : holder.constructor;
      throw new Error(
        `${owner.name}.${String(key)}: only a named method can be a ${kind}. Write it as a method.`,
      );
    }
    markMethod(kind, options, holder, key, descriptor.value as Method);
  };
}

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
