import { Injectable, type PipeTransform, type Type } from '@nestjs/common';
import type {
  CompletionOptions,
  PromptOptions,
  ResourceListOptions,
  ResourceOptions,
  ResourceTemplateOptions,
} from '../resources/content.options.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import type { ToolOptions } from '../tool/tool.options.js';
import {
  type Declaration,
  type EnableToolOptions,
  markClass,
  markMethod,
  markParameter,
  type Method,
} from './method.metadata.js';
import { NEST } from './nest-metadata.js';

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
