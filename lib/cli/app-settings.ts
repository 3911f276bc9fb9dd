import { basename } from 'node:path';
import type { Type } from '@nestjs/common';
import { InitializeOnPreviewAllowlist, ModulesContainer, NestFactory } from '@nestjs/core';
import { checkSettings } from '../check-module-options.js';
import { MCP_TOOLS_OPTIONS, type McpToolsSettings } from '../mcp-tools.options.js';
import { assertMethods } from '../support/errors.js';
import { loadExports } from './load-exports.js';
import { PreviewInjector } from './preview-injector.js';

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
