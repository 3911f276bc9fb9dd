import { Inject } from '@nestjs/common';
import type { ToolDefinition } from '../tool/tool.types.js';
import type { ToolCallParameters, ToolResultOf } from './registry-calls.js';
import { ToolRegistry } from './tool.registry.js';

/** A tool by name. It stays valid while its server goes down and comes back. `Name` gives it a synced tool's types. */
export interface ToolRef<Name extends string = string> {
  readonly name: string;
  /** Missing until a server has supplied the tool. */
  readonly definition?: ToolDefinition;
  /** Rejects with a `ToolError`, whose code is `UNAVAILABLE` while the server is down. */
  execute(...rest: ToolCallParameters<Name>): Promise<ToolResultOf<Name>>;
}

interface ToolInjection {
  property: string;
  name: string;
  optional: boolean;
}

const INJECTIONS = 'nestjs-mcp-tools:injections';

/** Sets a property to the `ToolRef` of a tool. Unless `optional`, a name that nothing could supply stops the boot. */
export function InjectTool(
  name: string,
  { optional = false }: { optional?: boolean } = {},
): PropertyDecorator {
  return (prototype, key) => {
    if (key === undefined || typeof prototype === 'function') {
      const { name: className } = prototype as { name?: string };
      throw new Error(
        `${className}: @InjectTool('${name}') works on instance properties only. Move it to one.`,
      );
    }
    const property = String(key);
    const owner = prototype.constructor;
    Reflect.defineMetadata(INJECTIONS, [...toolInjectionsOf(owner), { property, name, optional }], owner);

    // A class field would shadow a getter, so Nest injects into a setter beside the property.
    const setter = setterOf(property);
    Object.defineProperty(prototype, setter, {
      set(this: Record<PropertyKey, ToolRef>, registry: ToolRegistry) {
        this[key] = {
          name,
          get definition() {
            return registry.get(name);
          },
          execute: (args, options) => registry.call(name, args, options),
        };
      },
    });
    Inject(ToolRegistry)(prototype, setter);
  };
}

/** The `@InjectTool` properties of a class, including those that it inherits. */
export function toolInjectionsOf(type: object): ToolInjection[] {
  return (Reflect.getMetadata(INJECTIONS, type) as ToolInjection[] | undefined) ?? [];
}

/** Sets the `@InjectTool` properties of a `useFactory` or `useValue` provider, into which Nest injects nothing. */
export function injectMissingTools(instance: unknown, type: object, registry: ToolRegistry): void {
  const target = instance as Record<string, unknown>;
  for (const { property } of toolInjectionsOf(type))
    if (target[property] === undefined) target[setterOf(property)] = registry;
}

function setterOf(property: string): string {
  return `@InjectTool ${property}`;
}
