import type { Type } from '@nestjs/common';
import type { EnhancerSteps, Operation } from '../call/operation.js';
import type { Policy } from '../call/policy.js';
import type { Runtime } from '../call/runtime.js';
import type { AppEnhancers } from './pipeline/app-enhancers.js';
import { targetOf } from './pipeline/method-target.js';
import { enhancerSteps } from './pipeline/pipeline.js';

/** The policy of a Nest app: its limits, its log and its enhancers. */
export class AppPolicy implements Policy {
  readonly standalone = false;
  /** The classes whose methods have become tools, in whichever way. */
  readonly boundClasses = new Set<Type>();
  /** Enhancers to look up at boot. Gone after that: a later tool looks its own up when first called. */
  private unprepared?: (() => Promise<unknown>)[] = [];

  constructor(
    readonly runtime: Runtime,
    private readonly enhancers: AppEnhancers,
    private readonly skipInterceptors: readonly Type[],
  ) {}

  enhancersOf(operation: Operation): EnhancerSteps {
    const target = targetOf(operation);
    const { resolve, prepare } = this.enhancers.resolverFor(target, this.skipInterceptors);
    this.unprepared?.push(prepare);
    this.boundClasses.add(target.type);
    return enhancerSteps(target, resolve);
  }

  /** Looks up every enhancer that needs no request, so that one that cannot be applied stops the boot. */
  async prepare(): Promise<void> {
    const lookups = this.unprepared ?? [];
    this.unprepared = undefined;
    for (const lookUp of lookups) await lookUp();
  }
}
