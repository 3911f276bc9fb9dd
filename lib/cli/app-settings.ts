import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Type } from '@nestjs/common';
import { InitializeOnPreviewAllowlist, ModuleRef, ModulesContainer, NestFactory } from '@nestjs/core';
import { checkSettings } from '../check-module-options.js';
import { MCP_TOOLS_OPTIONS, type McpToolsSettings } from '../mcp-tools.options.js';
import type { ProviderRecord } from '../nest/pipeline/method-target.js';
import { assertMethods, messageOf } from '../support/errors.js';
import { isObject, type JsonObject } from '../support/json.js';

/** The settings that the app gives to `McpToolsModule`. Only the providers that they come from are created. */
export async function readAppSettings(moduleFile: string): Promise<McpToolsSettings> {
  const root = await loadRootModule(moduleFile);
  // Some modules, such as GraphQL's, ask to be started even in a preview.
  assertMethods(InitializeOnPreviewAllowlist, '@nestjs/core', 'InitializeOnPreviewAllowlist', ['has']);
  InitializeOnPreviewAllowlist.has = ({ name }) => name === 'InternalCoreModule';
  const preview = await NestFactory.createApplicationContext(root, {
    preview: true,
    logger: false,
    abortOnError: false,
  });
  const modules = [...preview.get(ModulesContainer).values()];
  const settings = modules.map(({ providers }) => providers.get(MCP_TOOLS_OPTIONS)).find(Boolean);
  if (!settings) throw new Error(`${moduleFile} does not import McpToolsModule. Name the app's root module.`);

  const injector = new PreviewInjector();
  // `ConfigService` gets the values of `load` and `forFeature` from providers that nothing injects.
  for (const { name, providers } of modules)
    if (name === 'ConfigModule') for (const provider of providers.values()) await injector.create(provider);
  return checkSettings(await injector.create(settings));
}

async function loadRootModule(file: string): Promise<Type> {
  if (/^main\.[cm]?[jt]s$/.test(basename(file)))
    throw new Error(`To load ${file} would start the app. Name its root module, such as dist/app.module.js.`);
  const exported = await loadExports(file);
  const classes = Object.values(exported).filter((value) => typeof value === 'function');
  const root = exported.AppModule ?? exported.default ?? (classes.length === 1 ? classes[0] : undefined);
  if (root) return root as Type;
  throw new Error(
    `${file} has to export the root module: as AppModule, as the default, or as its only class.`,
  );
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
    // A provider that has begun is either done, or in a circle of `forwardRef`s, where its empty instance is filled
    // later.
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

/** What an ES module or a CommonJS file of the user exports. The members of a default object count as exports. */
export async function loadExports(file: string): Promise<JsonObject> {
  const path = resolve(file);
  if (!existsSync(path))
    throw new Error(`There is no file ${path}. Build the app first, and check the path.`);
  try {
    const {
      default: main,
      'module.exports': _,
      ...named
    } = (await import(pathToFileURL(path).href)) as JsonObject;
    return isObject(main)
      ? { ...named, ...main }
      : { ...named, ...(main !== undefined && { default: main }) };
  } catch (cause) {
    const hint = /\.[cm]?ts$/.test(path) ? ' Name the compiled file, such as dist/app.module.js.' : '';
    throw new Error(`${path} cannot be loaded.${hint} ${messageOf(cause)}`, { cause });
  }
}
