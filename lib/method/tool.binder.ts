import type { Type } from '@nestjs/common';
import type { Binding, Operation } from '../tool/operation.js';
import type { Runtime } from '../tool/runtime.js';
import { bindingOf, createTool, operationOf } from '../tool/tool-callback.js';
import { LOCAL } from '../tool/tool-name.js';
import type { ToolCallback } from '../tool/tool.types.js';
import type { AppEnhancers } from './pipeline/app-enhancers.js';
import { targetOf } from './pipeline/method-target.js';
import { pipeline } from './pipeline/pipeline.js';

/** Puts operations under one app's limits, log and enhancers. */
export class ToolBinder {
  /** Enhancers to look up at boot. Gone after that: a later tool looks its own up when first called. */
  private unprepared?: (() => Promise<unknown>)[] = [];
  /** The classes whose methods have become tools, in whichever way. */
  readonly boundClasses = new Set<Type>();

  constructor(
    private readonly runtime: Runtime,
    private readonly enhancers: AppEnhancers,
    private readonly skipInterceptors: readonly Type[],
  ) {
    runtime.guard = (operation) => this.bind(operation).invoke;
  }

  bind<Bound extends Operation>(operation: Bound): Binding & { operation: Bound } {
    const target = targetOf(operation);
    const { resolve, prepare } = this.enhancers.resolverFor(target, this.skipInterceptors);
    this.unprepared?.push(prepare);
    this.boundClasses.add(target.type);
    return { operation, runtime: this.runtime, invoke: pipeline(target, resolve) };
  }

  /** A tool for in-process callers. A remote one meets no guard of ours: its server has its own. */
  adopt(tool: ToolCallback): ToolCallback {
    if (bindingOf(tool)?.runtime === this.runtime) return tool;
    const operation = operationOf(tool, this.runtime);
    return createTool(
      operation,
      this.runtime,
      operation.definition.source === LOCAL ? this.bind(operation).invoke : undefined,
    );
  }

  async prepare(): Promise<void> {
    const steps = this.unprepared ?? [];
    this.unprepared = undefined;
    for (const step of steps) await step();
  }
}
