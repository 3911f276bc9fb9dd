import type { CanActivate, ExceptionFilter, NestInterceptor, PipeTransform, Type } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import type { Method } from '../method.metadata.js';
import { listAt, NEST } from '../nest-metadata.js';
import type { Parameter } from '../parameter.types.js';

export type ProviderRecord = ReturnType<DiscoveryService['getProviders']>[number];
export type ModuleRecord = NonNullable<ProviderRecord['host']>;

/** The object that a method runs on: a given one, or whatever a Nest provider yields for the call. */
export interface Owner {
  readonly instance?: object;
  readonly provider?: ProviderRecord;
  /** Where its enhancers are looked up. */
  readonly module?: ModuleRecord;
}

export interface Enhancers {
  guards: CanActivate[];
  interceptors: NestInterceptor[];
  pipes: PipeTransform[];
  filters: ExceptionFilter[];
}

export type EnhancerKind = keyof Enhancers;

/** The method that each kind must have. */
const ENHANCER_METHODS = {
  guards: 'canActivate',
  interceptors: 'intercept',
  pipes: 'transform',
  filters: 'catch',
} as const;
export const ENHANCER_KINDS = Object.keys(ENHANCER_METHODS) as EnhancerKind[];

/** What enhancers see as the class and the handler. Without `key` it stands in for a tool that is no method. */
export interface MethodTarget {
  readonly type: Type;
  readonly handler: Method;
  readonly key?: string;
  /** For messages, where the class and the key would say nothing. */
  readonly displayName?: string;
  readonly owner: Owner;
  readonly parameters: readonly Parameter[];
  /** Classes or instances, as the decorators got them. */
  readonly enhancers: Record<EnhancerKind, unknown[]>;
}

/** A target with everything instantiated, for one call or for all. */
export interface Resolved extends Enhancers {
  instance?: object;
  /** Those of `interceptors` that are global. */
  globalInterceptors: NestInterceptor[];
  parameterPipes: PipeTransform[][];
  /** Something could not be made for this call. Only the filters are then of use. */
  failure?: { error: unknown };
}

export type Resolver = (request: () => object) => Resolved | Promise<Resolved>;

export function byKind<Item>(pick: (kind: EnhancerKind) => Item): Record<EnhancerKind, Item> {
  return {
    guards: pick('guards'),
    interceptors: pick('interceptors'),
    pipes: pick('pipes'),
    filters: pick('filters'),
  };
}

export function declaredEnhancers(type: Type, handler: Method): MethodTarget['enhancers'] {
  return byKind((kind) => [...listAt(NEST[kind], type), ...listAt(NEST[kind], handler)]);
}

export function checkEnhancer<Enhancer>(
  kind: EnhancerKind,
  enhancer: Enhancer,
  declared: unknown = enhancer,
): Enhancer {
  const method = ENHANCER_METHODS[kind];
  if (typeof (enhancer as Record<string, unknown> | undefined)?.[method] === 'function') return enhancer;
  const name = typeof declared === 'function' ? declared.name : String(declared?.constructor.name);
  throw new Error(`${name} is among its ${kind} but has no ${method} method. Add one, or remove it.`);
}
