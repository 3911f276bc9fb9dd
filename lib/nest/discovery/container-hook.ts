import type { Type } from '@nestjs/common';
import { ApplicationConfig, DiscoveryModule, HttpAdapterHost, NestContainer } from '@nestjs/core';
import { ReplaySubject } from 'rxjs';
import { assertInternal, assertMethods } from '../../support/internals.js';
import { classOptionsOf, declarationsOf, handlerOf, parameterMarksOf } from '../decorators.js';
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
  placed = false;
  /** The scanned classes that are left out, each with a tool class that extends it. */
  readonly bases = new Map<Type, Type>();
  /** The scanned classes that are left out, each with the file of a module that lists it and that the app does not have. */
  readonly ofOtherModules = new Map<Type, string>();

  constructor(readonly result: ScanResult) {}
}

let installed = false;

/**
 * Nest has no hook between reading the modules and creating the providers. Only there can we know which module
 * imported ours, and which scanned classes some module lists already, and still be in time for
 * `overrideProvider`. `bindGlobalScope` is the last step of reading. An app without our module is left alone.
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
      'McpToolsModule.forRoot is imported twice. It is global: import it once, and list all folders in basePackages.',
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
  const heirs = heirsAmong([...scanned.result.classes, ...listed]);
  const listedNames = new Set([...listed].map((token) => typeof token === 'function' && token.name));
  const unlisted = scanned.result.classes.filter((type) => !listed.has(type));
  const listers = scanned.result.listersOf?.(unlisted, ({ name }) => listedNames.has(name));
  for (const [index, type] of unlisted.entries()) {
    const [heir, file] = [heirs.get(type), listers?.[index]];
    if (file) scanned.ofOtherModules.set(type, file);
    else if (heir) scanned.bases.set(type, heir);
    else container.addProvider(type, host.token);
  }
  for (const imported of ours.imports)
    if (imported.metatype !== DiscoveryModule && imported !== host) host.addImport(imported);
  for (const module of modules) addEnhancers(container, module);
  scanned.placed = true;
}

/** By base class. `abstract` is gone at run time, and a base that was served would lack the guards of its heir. */
function heirsAmong(candidates: unknown[]): Map<unknown, Type> {
  const heirs = new Map<unknown, Type>();
  for (const type of candidates.filter((type): type is Type => classOptionsOf(type) !== undefined)) {
    for (let base = Reflect.getPrototypeOf(type); base; base = Reflect.getPrototypeOf(base))
      heirs.set(base, type);
  }
  return heirs;
}

function recordsOf({ providers, controllers }: ModuleRecord): ProviderRecord[] {
  return [...providers.values(), ...controllers.values()];
}

/** Nest registers the enhancers of instance methods of listed classes only. Ours need them in every case. */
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
          // One that is not found there later would be made anew, and `overrideGuard` would miss it.
          assertInternal(module.injectables.has(enhancer), CORE, 'Module.injectables');
        }
      }
    }
  }
}

/** Nest exports these two classes, but documents none of their methods. */
export function checkContainerClasses(): void {
  const adding = ['bindGlobalScope', 'getModules', 'addProvider', 'addInjectable'];
  assertMethods(NestContainer.prototype, CORE, 'NestContainer', adding);
  const globals = ['Guards', 'Interceptors', 'Pipes', 'Filters'].flatMap((kind) => [
    `getGlobal${kind}`,
    `getGlobalRequest${kind}`,
  ]);
  assertMethods(ApplicationConfig.prototype, CORE, 'ApplicationConfig', globals);
}

export function checkModuleRecord(module: ModuleRecord): void {
  assertMethods(module, CORE, 'Module', ['getProviderByKey', 'addImport']);
  for (const name of ['providers', 'controllers', 'injectables', 'imports'] as const)
    assertMethods(module[name], CORE, `Module.${name}`, ['has', 'values']);
}

/** A flag that is gone would read as false, and a transient guard would then be shared by all calls. */
export function checkProviderRecord(record: ProviderRecord): void {
  assertMethods(record, CORE, 'InstanceWrapper', ['isDependencyTreeStatic', 'isDependencyTreeDurable']);
  for (const name of ['isTransient', 'isAlias', 'host', 'token', 'instance'] as const)
    assertInternal(record[name] !== undefined, CORE, `InstanceWrapper.${name}`);
}

/**
 * Gives Nest before 11.1.4 the `HttpAdapterHost.init$` of later versions. A testing module gets its adapter after its
 * providers are made, and no hook comes between that and the app's own body parsers.
 */
export function backportAdapterEvent(): void {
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
