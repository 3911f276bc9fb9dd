import type { Type } from '@nestjs/common';
import { listAt, NEST } from '../nest-metadata.js';
import {
  byKind,
  checkEnhancer,
  type EnhancerKind,
  type MethodTarget,
  type Resolved,
  type Resolver,
} from './method-target.js';

/** Enhancers for a method outside any app. One that needs injection fails the call: it is never skipped. */
export function withoutApp(target: MethodTarget): Resolver {
  let resolved: Resolved | undefined;
  return () =>
    (resolved ??= {
      ...byKind((kind) => target.enhancers[kind].map((enhancer) => instantiate(kind, enhancer))),
      instance: target.owner.instance,
      globalInterceptors: [],
      parameterPipes: target.parameters.map(({ pipes = [] }) =>
        pipes.map((pipe) => instantiate('pipes', pipe)),
      ),
    } as Resolved);
}

function instantiate(kind: EnhancerKind, enhancer: unknown): unknown {
  if (typeof enhancer !== 'function') return checkEnhancer(kind, enhancer);
  const optional = listAt(NEST.optionalDependencies, enhancer).length;
  if (enhancer.length > optional || listAt(NEST.propertyDependencies, enhancer).length > 0) {
    throw new Error(
      `${enhancer.name} has dependencies, and there is no app to inject them. Use an instance of it, or register the provider in a Nest app.`,
    );
  }
  return checkEnhancer(kind, new (enhancer as Type)());
}
