import {
  type CanActivate,
  Catch,
  Injectable,
  type NestInterceptor,
  type PipeTransform,
  Scope,
  type ScopeOptions,
  type Type,
} from '@nestjs/common';
import {
  ApplicationConfig,
  type ContextId,
  ContextIdFactory,
  DiscoveryService,
  ModuleRef,
  ModulesContainer,
} from '@nestjs/core';
import { originalOf } from '../../call/caller.js';
import { ToolError } from '../../call/tool.error.js';
import { assertInternal, messageOf } from '../../support/errors.js';
import { NEST } from '../nest-metadata.js';
import {
  byKind,
  checkEnhancer,
  ENHANCER_KINDS,
  type EnhancerKind,
  type MethodTarget,
  type ModuleRecord,
  type ProviderRecord,
  type Resolved,
  type Resolver,
} from './method-target.js';
import { countCallsOnce } from './pipeline.js';

/**
 * A global filter that catches nothing. Nest installs the `APP_` enhancers in one go after it has created
 * every provider, so finding this one among them proves that no global guard is still to come.
 */
@Catch(BuiltMarker)
export class BuiltMarker {
  catch(): void {}
}

/** Finds a target's instance and enhancers in the Nest container, as the router does for a controller. */
@Injectable()
export class AppEnhancers {
  private built = false;

  constructor(
    private readonly config: ApplicationConfig,
    private readonly moduleRef: ModuleRef,
    private readonly discovery: DiscoveryService,
    private readonly modules: ModulesContainer,
  ) {}

  /** Whether Nest has created every provider and installed the global enhancers. */
  isBuilt(): boolean {
    return (this.built ||= this.config.getGlobalFilters().some((filter) => filter instanceof BuiltMarker));
  }

  /**
   * `resolve` gives a target's instance and enhancers for a call, and caches them if none is request-scoped. `prepare`
   * does all that needs no request, so that the boot can stop on an enhancer that cannot be applied.
   */
  resolverFor(
    target: MethodTarget,
    skipInterceptors: readonly Type[],
  ): { resolve: Resolver; prepare(): Promise<unknown> } {
    let declared: Promise<DeclaredSuppliers> | undefined;
    let cached: { resolved: Resolved; globals: number } | undefined;
    const prepare = (): Promise<DeclaredSuppliers> =>
      (declared ??= declaredSuppliers(target, this.moduleRef));

    const resolveAnew = async (request: () => object): Promise<Resolved> => {
      this.checkBuilt();
      const globals = this.countGlobals();
      const { resolved, shared } = await this.instantiate(target, await prepare(), skipInterceptors, request);
      if (shared) cached = { resolved, globals };
      return resolved;
    };
    // `app.useGlobalGuards()` may come at any time. It only adds, so a count tells whether the cache is stale.
    return {
      prepare,
      resolve: (request) =>
        cached?.globals === this.countGlobals() ? cached.resolved : resolveAnew(request),
    };
  }

  /** Gives those of a target's guards, global or declared, that are of one of the classes. */
  guardsAmong(types: readonly Type[], target: MethodTarget): (request: object) => Promise<CanActivate[]> {
    const isAmong = (guard: unknown): boolean => types.some((type) => isOfClass(guard, type));
    let lookup: Promise<DeclaredSuppliers> | undefined;
    return async (request) => {
      this.checkBuilt();
      const declared = (await (lookup ??= declaredSuppliers(target, this.moduleRef))).guards;
      const suppliers = [...globalSuppliers(this.config, 'guards'), ...declared];
      const guards = await Promise.all(
        suppliers.map((supplier) => this.supply<CanActivate>(supplier, request)),
      );
      // A test may have overridden a declared guard with a plain object, so its declaration counts too.
      const declaredAt = suppliers.length - declared.length;
      return guards.filter(
        (guard, index) => isAmong(guard) || isAmong(target.enhancers.guards[index - declaredAt]),
      );
    };
  }

  /** Whether a guard of this class is global, or declared on one of the targets. */
  appliesGuard(type: Type, targets: readonly MethodTarget[]): boolean {
    return [
      ...this.config.getGlobalGuards(),
      ...this.config.getGlobalRequestGuards().map(({ metatype }) => metatype),
      ...targets.flatMap(({ enhancers }) => enhancers.guards),
    ].some((guard) => isOfClass(guard, type));
  }

  /** The global guards, and every class in the container, since a guard may call another that it injects. */
  guardCandidates(): unknown[] {
    const records = [...this.modules.values()].flatMap(({ providers, injectables }) => [
      ...providers.values(),
      ...injectables.values(),
    ]);
    return [...this.config.getGlobalGuards(), ...records.map(({ metatype }) => metatype)];
  }

  /** Finds a class among the app's providers, or else creates it. */
  async supplierFor(type: Type): Promise<Supplier> {
    const record = this.discovery.getProviders().find(({ token }) => token === type);
    return record ? supplierOf(record) : createSupplier(type, this.moduleRef);
  }

  /** Throws `NOT_READY` for a call that comes so early that it could miss a global guard. */
  checkBuilt(): void {
    if (this.isBuilt()) return;
    const message =
      'Nest is still creating the providers. Call tools from onModuleInit or later, not from a constructor or a factory.';
    throw new ToolError(message, { code: 'NOT_READY' });
  }

  /** The instance that a supplier has for a request. */
  supply<Instance>(supplier: Supplier, request: object): Instance | Promise<Instance> {
    if ('shared' in supplier) return supplier.shared as Instance;
    return supplier.scoped(enterContext(request, this.moduleRef)) as Promise<Instance>;
  }

  private countGlobals(): number {
    const { config } = this;
    return (
      config.getGlobalGuards().length +
      config.getGlobalInterceptors().length +
      config.getGlobalPipes().length +
      config.getGlobalFilters().length
    );
  }

  private async instantiate(
    { owner }: MethodTarget,
    declared: DeclaredSuppliers,
    skipInterceptors: readonly Type[],
    request: () => object,
  ): Promise<{ resolved: Resolved; shared: boolean }> {
    const { config, moduleRef } = this;
    let contextId: ContextId | undefined;
    const supply = <Instance>(all: Supplier[]): Promise<Instance[]> =>
      Promise.all(
        all.map((one) =>
          'shared' in one ? one.shared : one.scoped((contextId ??= enterContext(request(), moduleRef))),
        ),
      ) as Promise<Instance[]>;

    const resolved: Resolved = { ...byKind(() => []), globalInterceptors: [], parameterPipes: [] };
    try {
      // Filters first, since they also get what a request-scoped provider throws as it is made.
      for (const kind of ['filters', 'guards', 'pipes'] as const) {
        resolved[kind] = await supply<never>([...globalSuppliers(config, kind), ...declared[kind]]);
      }
      resolved.guards.forEach(countCallsOnce);
      const globals = (await supply<NestInterceptor>(globalSuppliers(config, 'interceptors'))).filter(
        (interceptor) => !skipInterceptors.some((type) => interceptor instanceof type),
      );
      resolved.globalInterceptors = globals;
      resolved.interceptors = [...globals, ...(await supply<NestInterceptor>(declared.interceptors))];
      resolved.parameterPipes = await Promise.all(declared.parameterPipes.map(supply<PipeTransform>));

      const { provider } = owner;
      if (provider?.isDependencyTreeDurable()) contextId = enterDurableContext(request(), moduleRef);
      [resolved.instance] = await supply<object>([
        provider ? supplierOf(provider) : { shared: owner.instance },
      ]);
      return { resolved, shared: !contextId };
    } catch (error) {
      return { resolved: { ...resolved, failure: { error } }, shared: false };
    }
  }
}

/** An enhancer is given as a class or as an instance. */
function isOfClass(enhancer: unknown, type: Type): boolean {
  return enhancer === type || enhancer instanceof type || Object(enhancer).prototype instanceof type;
}

/** One instance for all calls, or a way to get that of a request. */
export type Supplier = { shared: unknown } | { scoped(contextId: ContextId): Promise<unknown> };

interface DeclaredSuppliers extends Record<EnhancerKind, Supplier[]> {
  parameterPipes: Supplier[][];
}

/** Marks one of this package's own enhancers, which applies to routes and must not run for a tool. */
export const ROUTES_ONLY = Symbol.for('nestjs-mcp-tools.routes-only');

function globalSuppliers(config: ApplicationConfig, kind: EnhancerKind): Supplier[] {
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
async function declaredSuppliers(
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
    throw new Error(`${displayName}: an enhancer cannot be applied. ${messageOf(error)}`, { cause: error });
  }
}

function supplierOf(record: ProviderRecord): Supplier {
  if (record.isDependencyTreeStatic() && !record.isTransient) return { shared: record.instance };
  const moduleRef = moduleRefOf(record.host as ModuleRecord);
  return { scoped: (contextId) => moduleRef.resolve(record.token as Type, contextId, { strict: true }) };
}

/** For a class that Nest never saw, such as the guard of an object that a factory made. */
async function createSupplier(type: Type, moduleRef: ModuleRef): Promise<Supplier> {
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

/** The key of a request's `ContextId`. Nest does not export it, so a proxy notes which key Nest reads. */
const CONTEXT_ID = ((): PropertyKey => {
  let asked: PropertyKey = '';
  const probe = new Proxy({}, { get: (_target, key) => (asked = key) });
  ContextIdFactory.getByRequest(probe);
  const contextId = ContextIdFactory.create();
  const isKey = ContextIdFactory.getByRequest({ [asked]: contextId }) === contextId;
  assertInternal(isKey, '@nestjs/core', 'the key under which a request carries its ContextId');
  return asked;
})();

/** Gives a request its `ContextId` as the router does, so that a call and its guards share request-scoped providers. */
function enterContext(given: object, moduleRef: ModuleRef): ContextId {
  // The providers outlive this call, so they get the original request, and not this call's view of it.
  const request = originalOf(given);
  const contextId = ContextIdFactory.getByRequest(request);
  Reflect.defineProperty(request, CONTEXT_ID, { value: contextId });
  moduleRef.registerRequestByContextId(Object.assign(request, contextId.payload), contextId);
  return contextId;
}

/** A durable provider outlives the request, so its `REQUEST` is the strategy's payload, as on a route. */
function enterDurableContext(request: object, moduleRef: ModuleRef): ContextId {
  const contextId = enterContext(request, moduleRef);
  if (contextId.payload === undefined) return contextId;
  const durable = { ...contextId };
  moduleRef.registerRequestByContextId(contextId.payload, durable);
  return durable;
}
