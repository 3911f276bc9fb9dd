import { ApplicationConfig, NestContainer } from '@nestjs/core';
import { assertInternal, assertMethods } from '../../support/internals.js';
import type { ModuleRecord, ProviderRecord } from '../pipeline/method-target.js';

const CORE = '@nestjs/core';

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
