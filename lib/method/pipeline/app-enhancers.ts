import { Catch, Injectable, Scope, type ScopeOptions, type Type } from '@nestjs/common';
import { ApplicationConfig, type ContextId, ContextIdFactory, ModuleRef } from '@nestjs/core';
import { messageOf, ToolError } from '../../tool/tool.error.js';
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

/**
 * A global filter that catches nothing. Nest installs the `APP_` enhancers in one go after it has created
 * every provider, so finding this one among them proves that no global guard is still to come.
 */
@Catch(BuiltMarker)
export class BuiltMarker {
  catch(): void {}
}

/** One instance for all calls, or a way to get that of a request. */
type Slot = { shared: unknown } | { scoped(contextId: ContextId): Promise<unknown> };

interface Slots extends Record<EnhancerKind, Slot[]> {
  parameterPipes: Slot[][];
}

/** Finds a target's instance and enhancers in the Nest container, as the router does for a controller. */
@Injectable()
export class AppEnhancers {
  private built = false;
  private readonly contextIds = new WeakMap<object, ContextId>();

  constructor(
    private readonly config: ApplicationConfig,
    private readonly moduleRef: ModuleRef,
  ) {}

  isBuilt(): boolean {
    return (this.built ||= this.config.getGlobalFilters().some((filter) => filter instanceof BuiltMarker));
  }

  /** `prepare` does all that needs no request, so that the boot can stop on an enhancer that cannot be applied. */
  resolverFor(
    target: MethodTarget,
    skipInterceptors: readonly Type[],
  ): { resolve: Resolver; prepare(): Promise<unknown> } {
    let slots: Promise<Slots> | undefined;
    let cached: { resolved: Resolved; globals: number } | undefined;
    const prepare = (): Promise<Slots> => (slots ??= this.slotsOf(target));

    const resolveAnew = async (request: () => object): Promise<Resolved> => {
      if (!this.isBuilt()) {
        const message =
          'Nest is still creating the providers. Call tools from onModuleInit or later, not from a constructor or a factory.';
        throw new ToolError(message, { code: 'NOT_READY' });
      }
      const globals = this.countGlobals();
      const { resolved, shared } = await this.instantiate(target, await prepare(), skipInterceptors, request);
      if (shared) cached = { resolved, globals };
      return resolved;
    };
    // `app.useGlobalGuards()` may come at any time, and only ever adds.
    return {
      prepare,
      resolve: (request) =>
        cached?.globals === this.countGlobals() ? cached.resolved : resolveAnew(request),
    };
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

  private globalSlots(kind: EnhancerKind): Slot[] {
    const { config } = this;
    const [shared, scoped] = {
      guards: [config.getGlobalGuards(), config.getGlobalRequestGuards()] as const,
      interceptors: [config.getGlobalInterceptors(), config.getGlobalRequestInterceptors()] as const,
      pipes: [config.getGlobalPipes(), config.getGlobalRequestPipes()] as const,
      filters: [config.getGlobalFilters(), config.getGlobalRequestFilters()] as const,
    }[kind];
    return [...shared.map((enhancer) => ({ shared: enhancer })), ...scoped.map(slotOf)];
  }

  private async slotsOf({ enhancers, parameters, owner, type, key }: MethodTarget): Promise<Slots> {
    const find = (kind: EnhancerKind, all: readonly unknown[]): Promise<Slot[]> =>
      Promise.all(all.map((enhancer) => this.enhancerSlot(kind, enhancer, owner.module)));
    try {
      const slots: Slots = { ...byKind(() => []), parameterPipes: [] };
      for (const kind of ENHANCER_KINDS) slots[kind] = await find(kind, enhancers[kind]);
      for (const { pipes = [] } of parameters) slots.parameterPipes.push(await find('pipes', pipes));
      return slots;
    } catch (error) {
      throw new Error(`${type.name}.${key}: an enhancer cannot be applied. ${messageOf(error)}`, {
        cause: error,
      });
    }
  }

  private async enhancerSlot(kind: EnhancerKind, enhancer: unknown, module?: ModuleRecord): Promise<Slot> {
    if (typeof enhancer !== 'function') return { shared: checkEnhancer(kind, enhancer) };
    const record = module?.injectables.get(enhancer);
    const slot = record ? slotOf(record) : await this.createSlot(enhancer as Type, module);
    if ('shared' in slot) checkEnhancer(kind, slot.shared, enhancer);
    return slot;
  }

  /** For a class that Nest never saw, such as the guard of an object that a factory made. */
  private async createSlot(type: Type, module?: ModuleRecord): Promise<Slot> {
    const moduleRef = module ? moduleRefOf(module) : this.moduleRef;
    const scope = (Reflect.getMetadata(NEST.scope, type) as ScopeOptions | undefined)?.scope;
    if (scope === Scope.REQUEST) return { scoped: (contextId) => moduleRef.create(type, contextId) };
    return { shared: await moduleRef.create(type) };
  }

  private async instantiate(
    { owner }: MethodTarget,
    slots: Slots,
    skipInterceptors: readonly Type[],
    request: () => object,
  ): Promise<{ resolved: Resolved; shared: boolean }> {
    let contextId: ContextId | undefined;
    const fill = (all: Slot[]): Promise<unknown[]> =>
      Promise.all(
        all.map((slot) =>
          'shared' in slot ? slot.shared : slot.scoped((contextId ??= this.enter(request()))),
        ),
      );

    const enhancers = byKind<unknown[]>(() => []);
    let globalInterceptors = 0;
    for (const kind of ENHANCER_KINDS) {
      let globals = await fill(this.globalSlots(kind));
      if (kind === 'interceptors') {
        globals = globals.filter(
          (interceptor) => !skipInterceptors.some((type) => interceptor instanceof type),
        );
        globalInterceptors = globals.length;
      }
      enhancers[kind] = [...globals, ...(await fill(slots[kind]))];
    }
    const parameterPipes = await Promise.all(slots.parameterPipes.map(fill));

    const { provider } = owner;
    if (provider?.isDependencyTreeDurable()) contextId = this.enterDurable(request());
    const [instance] = await fill([provider ? slotOf(provider) : { shared: owner.instance }]);
    return {
      resolved: { ...enhancers, instance, globalInterceptors, parameterPipes } as Resolved,
      shared: !contextId,
    };
  }

  /** The request's own context if the router gave it one, so a tool shares its request-scoped providers. */
  private enter(request: object): ContextId {
    let contextId = this.contextIds.get(request);
    if (!contextId) {
      contextId = ContextIdFactory.getByRequest(request);
      this.contextIds.set(request, contextId);
      this.moduleRef.registerRequestByContextId(Object.assign(request, contextId.payload), contextId);
    }
    return contextId;
  }

  /** A durable provider outlives the request, so its `REQUEST` is the strategy's payload, as on a route. */
  private enterDurable(request: object): ContextId {
    const contextId = this.enter(request);
    if (contextId.payload === undefined) return contextId;
    const durable = { ...contextId };
    this.moduleRef.registerRequestByContextId(contextId.payload, durable);
    return durable;
  }
}

function slotOf(record: ProviderRecord): Slot {
  if (record.isDependencyTreeStatic() && !record.isTransient) return { shared: record.instance };
  const moduleRef = moduleRefOf(record.host as ModuleRecord);
  return { scoped: (contextId) => moduleRef.resolve(record.token as Type, contextId, { strict: true }) };
}

function moduleRefOf(module: ModuleRecord): ModuleRef {
  return module.getProviderByKey<ModuleRef>(ModuleRef).instance;
}
