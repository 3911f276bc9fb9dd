import type { Type } from '@nestjs/common';
import { createTool } from '../tool/tool-callback.js';
import { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import { nameClash } from '../tool/tool-name.js';
import type { ToolCallback } from '../tool/tool.types.js';
import { operationsOf } from './method.operations.js';

/** Collects the objects of a `MethodToolCallbackProvider`. */
interface MethodToolCallbackProviderBuilder {
  /** Adds objects that have `@Tool` methods. Their classes need no `@EnableTool`. */
  toolObjects(...objects: object[]): this;
  build(): MethodToolCallbackProvider;
}

/** The `@Tool` methods of objects that you have made yourself. It needs no Nest app. */
export class MethodToolCallbackProvider extends ToolCallbackProvider {
  private constructor(private readonly tools: readonly ToolCallback[]) {
    super();
  }

  static builder(): MethodToolCallbackProviderBuilder {
    const instances = new Set<object>();
    return {
      toolObjects(...objects) {
        for (const object of objects) instances.add(object);
        return this;
      },
      build: () => new MethodToolCallbackProvider(toolsOf([...instances])),
    };
  }

  getToolCallbacks(): readonly ToolCallback[] {
    return this.tools;
  }
}

function toolsOf(instances: object[]): readonly ToolCallback[] {
  const codeLocations = new Map<string, string>();
  const operations = instances.flatMap((instance) => {
    if (typeof instance === 'function') {
      throw new TypeError(
        `toolObjects takes instances, and ${instance.name} is a class. Pass new ${instance.name}().`,
      );
    }
    return operationsOf(instance.constructor as Type, { instance }).tools;
  });
  for (const { definition, codeLocation } of operations) {
    const rival = codeLocations.get(definition.name);
    if (rival) throw nameClash(definition.name, rival, codeLocation);
    codeLocations.set(definition.name, codeLocation);
  }
  return Object.freeze(operations.map((operation) => createTool(operation)));
}
