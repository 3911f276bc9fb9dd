import type { Type } from '@nestjs/common';
import { ApplicationConfig, DiscoveryModule, HttpAdapterHost, NestContainer } from '@nestjs/core';
import { ReplaySubject } from 'rxjs';
import { assertInternal, assertMethods } from '../../support/errors.js';
import { classOptionsOf, declarationsOf, handlerOf, parameterMarksOf } from '../decorators.js';
import { EarlyShutdownModule } from '../early-shutdown.module.js';
import {
  declaredEnhancers,
  ENHANCER_KINDS,
  type ModuleRecord,
  type ProviderRecord,
} from '../pipeline/method-target.js';
import type { ScanResult } from './scan.js';

const CORE = '@nestjs/core';

/** A scan's result, as a provider of the module. The hook finds the module by it. */
export class ScannedClasses {
  /** Whether the hook has run and added the classes to the app. */
  placed = false;
  /** Scanned classes that are left out because a tool class extends them, each with that subclass. */
  readonly bases = new Map<Type, Type>();
  /** Scanned classes that are left out because only a module outside the app lists them, each with its file. */
  readonly ofOtherModules = new Map<Type, string>();

  constructor(readonly result: ScanResult) {}
}

let installed = false;

/**
 * Adds the scanned classes to each app that has our module, after Nest has read the modules and before it creates the
 * providers. Only then is it known which module imported ours and which classes are listed already, and
 * `overrideProvider` still applies. Nest has no hook there, so this wraps `bindGlobalScope`, its last step of reading.
 */
export function installContainerHook(): void {
  checkContainerClasses();
  if (installed) return;
  installed = true;
  backportAdapterEvent();
  const { bindGlobalScope } = NestContainer.prototype;
  NestContainer.prototype.bindGlobalScope = function (this: NestContainer): void {
    completeModules(this);
    bindGlobalScope.call(this);
  };
}

/** The `@EnableTool` class behind a provider. An override may have left only the token to tell. */
export function toolClassOf({ instance, metatype, token, isAlias }: ProviderRecord): Type | undefined {
  const candidates: unknown[] = isAlias ? [] : [classOf(instance), metatype, token];
  return candidates.find((type): type is Type => classOptionsOf(type) !== undefined);
}

/** Reads the prototype, not the object: a provider may be a proxy that throws on any property. */
export function classOf(instance: unknown): unknown {
  return typeof instance === 'object' && instance !== null
    ? Reflect.getPrototypeOf(instance)?.constructor
    : undefined;
}

function completeModules(container: NestContainer): void {
  const modules = [...container.getModules().values()];
  assertMethods(modules[0], CORE, 'Module', ['hasProvider']);
  const [ours, second] = modules.filter((module) => module.hasProvider(ScannedClasses));
  if (!ours) return;
  if (second)
    throw new Error(
      'McpToolsModule.forRoot is imported twice. It is global: import it once with all of its options, and list all folders in basePackages.',
    );

  checkModuleRecord(ours);
  const record = ours.getProviderByKey<ScannedClasses>(ScannedClasses);
  checkProviderRecord(record);
  const scanned = record.instance;
  const host = modules.find((module) => module.imports.has(ours)) ?? ours;
  const listed = new Set(
    modules.flatMap((module) =>
      recordsOf(module).flatMap((provider) => [provider.token, toolClassOf(provider)]),
    ),
  );
  const subclasses = subclassesAmong([...scanned.result.classes, ...listed]);
  const listedNames = new Set([...listed].map((token) => typeof token === 'function' && token.name));
  const unlisted = scanned.result.classes.filter((type) => !listed.has(type));
  const listers = scanned.result.listersOf?.(unlisted, ({ name }) => listedNames.has(name));
  for (const [index, type] of unlisted.entries()) {
    const [subclass, file] = [subclasses.get(type), listers?.[index]];
    if (file) scanned.ofOtherModules.set(type, file);
    else if (subclass) scanned.bases.set(type, subclass);
    else container.addProvider(type, host.token);
  }
  for (const imported of ours.imports) {
    if (imported.metatype === EarlyShutdownModule) imported.distance = -1;
    else if (imported.metatype !== DiscoveryModule && imported !== host) host.addImport(imported);
  }
  for (const module of modules) addEnhancers(container, module);
  scanned.placed = true;
}

/**
 * Maps each base class to a tool class that extends it. `abstract` is gone at run time, and serving a base class would
 * bypass the guards that its subclass adds.
 */
function subclassesAmong(candidates: unknown[]): Map<unknown, Type> {
  const subclasses = new Map<unknown, Type>();
  for (const type of candidates.filter((type): type is Type => classOptionsOf(type) !== undefined)) {
    for (let base = Reflect.getPrototypeOf(type); base; base = Reflect.getPrototypeOf(base))
      subclasses.set(base, type);
  }
  return subclasses;
}

function recordsOf({ providers, controllers }: ModuleRecord): ProviderRecord[] {
  return [...providers.values(), ...controllers.values()];
}

/** Registers the enhancers of tool methods. Nest does so only for the instance methods of listed classes. */
function addEnhancers(container: NestContainer, module: ModuleRecord): void {
  for (const provider of recordsOf(module)) {
    const type = toolClassOf(provider);
    for (const declaration of declarationsOf(type)) {
      const enhancers = declaredEnhancers(type as Type, handlerOf(declaration));
      const { holder, key, routeArguments } = declaration;
      for (const parameter of [...routeArguments, ...parameterMarksOf(holder, key).values()])
        if ('pipes' in parameter) enhancers.pipes.push(...(parameter.pipes ?? []));
      for (const kind of ENHANCER_KINDS) {
        const subtype = kind.slice(0, -1) as 'guard';
        for (const enhancer of enhancers[kind]) {
          if (typeof enhancer !== 'function') continue;
          container.addInjectable(enhancer as Type, module.token, subtype);
          // If it is not there, it would be created anew later, and `overrideGuard` would miss it.
          assertInternal(module.injectables.has(enhancer), CORE, 'Module.injectables');
        }
      }
    }
  }
}

/** Nest exports these two classes, but documents none of their methods. */
function checkContainerClasses(): void {
  const adding = ['bindGlobalScope', 'getModules', 'addProvider', 'addInjectable'];
  assertMethods(NestContainer.prototype, CORE, 'NestContainer', adding);
  const globals = ['Guards', 'Interceptors', 'Pipes', 'Filters'].flatMap((kind) => [
    `getGlobal${kind}`,
    `getGlobalRequest${kind}`,
  ]);
  assertMethods(ApplicationConfig.prototype, CORE, 'ApplicationConfig', globals);
}

function checkModuleRecord(module: ModuleRecord): void {
  assertMethods(module, CORE, 'Module', ['getProviderByKey', 'addImport']);
  assertInternal(typeof module.distance === 'number', CORE, 'Module.distance');
  for (const name of ['providers', 'controllers', 'injectables', 'imports'] as const)
    assertMethods(module[name], CORE, `Module.${name}`, ['has', 'values']);
}

/** A missing flag would read as false, and all calls would then share a transient guard. */
function checkProviderRecord(record: ProviderRecord): void {
  assertMethods(record, CORE, 'InstanceWrapper', ['isDependencyTreeStatic', 'isDependencyTreeDurable']);
  for (const name of ['isTransient', 'isAlias', 'host', 'token', 'instance'] as const)
    assertInternal(record[name] !== undefined, CORE, `InstanceWrapper.${name}`);
}

/**
 * Gives Nest before 11.1.4 the `HttpAdapterHost.init$` of later versions. A testing module gets its adapter after its
 * providers are made, and no hook comes between that and the app's own body parsers.
 */
function backportAdapterEvent(): void {
  const { prototype } = HttpAdapterHost;
  if (Reflect.has(prototype, 'init$')) return;
  Object.defineProperty(prototype, 'init$', {
    configurable: true,
    get(this: HttpAdapterHost) {
      const init$ = new ReplaySubject<void>();
      const announce = (): void => {
        init$.next();
        init$.complete();
      };
      if (this.httpAdapter) announce();
      return Object.defineProperties(this, {
        init$: { value: init$.asObservable() },
        httpAdapter: {
          get: () => Reflect.get(prototype, 'httpAdapter', this),
          set: (adapter: unknown) => {
            Reflect.set(prototype, 'httpAdapter', adapter, this);
            announce();
          },
        },
      }).init$;
    },
  });
}
