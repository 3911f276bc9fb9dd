import { Catch, Injectable, type NestInterceptor, type PipeTransform, type Type } from '@nestjs/common';
import { ApplicationConfig, type ContextId, ModuleRef } from '@nestjs/core';
import { ToolError } from '../../call/tool.error.js';
import { cachesByUrl } from './interceptors.js';
import { byKind, type MethodTarget, type Resolved, type Resolver } from './method-target.js';
import { enterContext, enterDurableContext } from './request-context.js';
import {
  type DeclaredSuppliers,
  declaredSuppliers,
  globalSuppliers,
  type Supplier,
  supplierOf,
} from './suppliers.js';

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
  ) {}

  isBuilt(): boolean {
    return (this.built ||= this.config.getGlobalFilters().some((filter) => filter instanceof BuiltMarker));
  }

  /** `prepare` does all that needs no request, so that the boot can stop on an enhancer that cannot be applied. */
  resolverFor(
    target: MethodTarget,
    skipInterceptors: readonly Type[],
  ): { resolve: Resolver; prepare(): Promise<unknown> } {
    let declared: Promise<DeclaredSuppliers> | undefined;
    let cached: { resolved: Resolved; globals: number } | undefined;
    const prepare = (): Promise<DeclaredSuppliers> =>
      (declared ??= declaredSuppliers(target, this.moduleRef));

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

    const resolved: Resolved = { ...byKind(() => []), globalInterceptors: 0, parameterPipes: [] };
    try {
      // Filters first, since they also get what a request-scoped provider throws as it is made.
      for (const kind of ['filters', 'guards', 'pipes'] as const) {
        resolved[kind] = await supply<never>([...globalSuppliers(config, kind), ...declared[kind]]);
      }
      const globals = (await supply<NestInterceptor>(globalSuppliers(config, 'interceptors'))).filter(
        (interceptor) =>
          !cachesByUrl(interceptor) && !skipInterceptors.some((type) => interceptor instanceof type),
      );
      resolved.globalInterceptors = globals.length;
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
