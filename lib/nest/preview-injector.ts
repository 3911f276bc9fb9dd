import type { Type } from '@nestjs/common';
import { InitializeOnPreviewAllowlist, ModuleRef, ModulesContainer, NestFactory } from '@nestjs/core';
import { assertMethods, messageOf } from '../support/errors.js';
import type { ProviderRecord } from './pipeline/method-target.js';

/** Creates one provider of an app, with what it injects and nothing else. `undefined` if the app does not have it. */
export async function createOnly(token: string, root: Type): Promise<{ instance: unknown } | undefined> {
  // Some modules, such as GraphQL's, ask to be started even in a preview.
  assertMethods(InitializeOnPreviewAllowlist, '@nestjs/core', 'InitializeOnPreviewAllowlist', ['has']);
  InitializeOnPreviewAllowlist.has = ({ name }) => name === 'InternalCoreModule';
  const options = { preview: true, logger: false, abortOnError: false } as const;
  const preview = await NestFactory.createApplicationContext(root, options);
  const modules = [...preview.get(ModulesContainer).values()];
  const wanted = modules.map(({ providers }) => providers.get(token)).find(Boolean);
  if (!wanted) return undefined;

  const injector = new PreviewInjector();
  // `ConfigService` gets the values of `load` and `forFeature` from providers that nothing injects.
  for (const { name, providers } of modules)
    if (name === 'ConfigModule') for (const provider of providers.values()) await injector.create(provider);
  return { instance: await injector.create(wanted) };
}

/**
 * Creates single providers of an app that Nest has previewed. A preview works out what everything injects, and
 * creates nothing. Nest itself can only create whole modules, with their workers and their lifecycle hooks.
 */
class PreviewInjector {
  private readonly begun = new Set<ProviderRecord>();

  /** Creates what the provider injects first. Calls must not overlap. */
  async create(provider: ProviderRecord): Promise<unknown> {
    assertMethods(provider, '@nestjs/core', 'InstanceWrapper', ['getCtorMetadata', 'getPropertiesMetadata']);
    const { metatype, inject, host, name } = provider;
    const isMadeByNest = !metatype || host?.initOnPreview || provider.token === ModuleRef;
    // A provider that has begun is done, or is in a circle of `forwardRef`s and has its empty instance filled later.
    if (isMadeByNest || this.begun.has(provider)) return provider.instance;
    this.begun.add(provider);

    const args: unknown[] = [];
    for (const injected of provider.getCtorMetadata() ?? [])
      args.push(injected && (await this.create(injected)));
    const properties: Record<string | symbol, unknown> = {};
    for (const { key, wrapper } of provider.getPropertiesMetadata() ?? [])
      properties[key] = await this.create(wrapper);
    try {
      if (inject) return (provider.instance = await (metatype as (...args: unknown[]) => unknown)(...args));
      const instance = Object.assign(new (metatype as Type<object>)(...args), properties);
      return (provider.instance = provider.forwardRef
        ? Object.assign(provider.instance as object, instance)
        : instance);
    } catch (cause) {
      throw new Error(`The app's provider ${String(name)} failed: ${messageOf(cause)}`, { cause });
    }
  }
}
