import { Scope, type ScopeOptions, type Type } from '@nestjs/common';
import { type ApplicationConfig, type ContextId, ModuleRef } from '@nestjs/core';
import { messageOf } from '../../support/errors.js';
import { NEST } from '../nest-metadata.js';
import {
  byKind,
  checkEnhancer,
  ENHANCER_KINDS,
  type EnhancerKind,
  type MethodTarget,
  type ModuleRecord,
  type ProviderRecord,
} from './method-target.js';

/** One instance for all calls, or a way to get that of a request. */
export type Supplier = { shared: unknown } | { scoped(contextId: ContextId): Promise<unknown> };

export interface DeclaredSuppliers extends Record<EnhancerKind, Supplier[]> {
  parameterPipes: Supplier[][];
}

/** Marks an enhancer of this package's own, which has nothing to say of a tool. */
export const ROUTES_ONLY = Symbol('routes only');

export function globalSuppliers(config: ApplicationConfig, kind: EnhancerKind): Supplier[] {
  const [shared, scoped] = {
    guards: [config.getGlobalGuards(), config.getGlobalRequestGuards()] as const,
    interceptors: [config.getGlobalInterceptors(), config.getGlobalRequestInterceptors()] as const,
    pipes: [config.getGlobalPipes(), config.getGlobalRequestPipes()] as const,
    filters: [config.getGlobalFilters(), config.getGlobalRequestFilters()] as const,
  }[kind];
  const applying = shared.filter(appliesToTools);
  return [...applying.map((enhancer) => ({ shared: enhancer })), ...scoped.map(supplierOf)];
}

function appliesToTools(enhancer: unknown): boolean {
  return !(ROUTES_ONLY in Object(enhancer));
}

/** Looks up what a target's decorators name, in its module or else through `fallback`. */
export async function declaredSuppliers(
  { enhancers, parameters, owner: { module }, type, key, displayName = `${type.name}.${key}` }: MethodTarget,
  fallback: ModuleRef,
): Promise<DeclaredSuppliers> {
  const findOne = async (kind: EnhancerKind, enhancer: unknown): Promise<Supplier> => {
    if (typeof enhancer !== 'function') return { shared: checkEnhancer(kind, enhancer) };
    const record = module?.injectables.get(enhancer);
    const supplier = record
      ? supplierOf(record)
      : await createSupplier(enhancer as Type, module ? moduleRefOf(module) : fallback);
    if ('shared' in supplier) checkEnhancer(kind, supplier.shared, enhancer);
    return supplier;
  };
  const find = (kind: EnhancerKind, all: readonly unknown[]): Promise<Supplier[]> =>
    Promise.all(all.filter(appliesToTools).map((enhancer) => findOne(kind, enhancer)));

  try {
    const found: DeclaredSuppliers = { ...byKind(() => []), parameterPipes: [] };
    for (const kind of ENHANCER_KINDS) found[kind] = await find(kind, enhancers[kind]);
    for (const { pipes = [] } of parameters) found.parameterPipes.push(await find('pipes', pipes));
    return found;
  } catch (error) {
    throw new Error(`${displayName}: an enhancer cannot be applied. ${messageOf(error)}`, {
      cause: error,
    });
  }
}

export function supplierOf(record: ProviderRecord): Supplier {
  if (record.isDependencyTreeStatic() && !record.isTransient) return { shared: record.instance };
  const moduleRef = moduleRefOf(record.host as ModuleRecord);
  return { scoped: (contextId) => moduleRef.resolve(record.token as Type, contextId, { strict: true }) };
}

/** For a class that Nest never saw, such as the guard of an object that a factory made. */
export async function createSupplier(type: Type, moduleRef: ModuleRef): Promise<Supplier> {
  const perRequest: Supplier = { scoped: (contextId) => moduleRef.create(type, contextId) };
  const scope = (Reflect.getMetadata(NEST.scope, type) as ScopeOptions | undefined)?.scope;
  if (scope === Scope.REQUEST) return perRequest;
  try {
    return { shared: await moduleRef.create(type) };
  } catch (error) {
    // One of its dependencies is request-scoped. Nest does not export the class of this error.
    if (error?.constructor.name === 'RequestScopedCreateException') return perRequest;
    throw error;
  }
}

function moduleRefOf(module: ModuleRecord): ModuleRef {
  return module.getProviderByKey<ModuleRef>(ModuleRef).instance;
}
