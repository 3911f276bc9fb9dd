import { type DynamicModule, Inject, Module, Optional, type Provider } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { checkAsyncOptions, checkRootOptions } from './check-module-options.js';
import { featureDefinitions } from './mcp-tools.features.js';
import {
  MCP_TOOLS_OPTIONS,
  type McpToolsAsyncOptions,
  type McpToolsOptions,
  type McpToolsOptionsFactory,
  type McpToolsShape,
} from './mcp-tools.options.js';
import { coreProviders, EXPORTS } from './mcp-tools.providers.js';
import { installContainerHook, ScannedClasses } from './nest/discovery/container-hook.js';
import { callerFile, LazyPromise, scan } from './nest/discovery/deferred-scan.js';
import { EarlyShutdownModule } from './nest/early-shutdown.module.js';
import { McpToolsInterceptor } from './nest/first-interceptor.js';
import { endpointController } from './server/http/http-endpoints.js';

/** Serves the app's tools over MCP, and connects remote servers. It is global: import it once. */
@Module({})
export class McpToolsModule {
  /** @internal */
  private readonly interceptor: McpToolsInterceptor;

  /** @internal */
  constructor(@Optional() @Inject(McpToolsInterceptor) interceptor?: McpToolsInterceptor) {
    if (!interceptor)
      throw new Error('McpToolsModule is imported bare. Import McpToolsModule.forRoot() instead.');
    this.interceptor = interceptor;
  }

  /**
   * Nest's hook for middleware is its only one between `main.ts` and the mounting of the routes.
   * @internal
   */
  configure(): void {
    this.interceptor.install();
  }

  /** A path, or an array of them, is short for `{ basePackages }`. */
  static forRoot(options: McpToolsOptions | string | readonly string[] = {}): Promise<DynamicModule> {
    const caller = callerFile(McpToolsModule.forRoot);
    return atBoot(async () => {
      const given =
        typeof options === 'string' || Array.isArray(options) ? { basePackages: options } : options;
      await checkRootOptions(given);
      const { basePackages, imports, endpoints, load, ...settings } = given as McpToolsOptions;
      // A factory, since Nest 11 may serialize a dynamic module's values to tell modules apart.
      const provider = { provide: MCP_TOOLS_OPTIONS, useFactory: () => settings };
      return assemble({ basePackages, imports, endpoints, load }, [provider], caller);
    });
  }

  /** As `forRoot`, with the settings from a factory. */
  static forRootAsync(options: McpToolsAsyncOptions): Promise<DynamicModule> {
    const caller = callerFile(McpToolsModule.forRootAsync);
    return atBoot(async () => {
      await checkAsyncOptions(options);
      return assemble(options, settingsProviders(options), caller);
    });
  }
}

/**
 * Nothing happens until Nest boots the app. Before that, the app's own files are still loading, and a test
 * runner that is asked for one twice at once makes two copies of its classes.
 */
function atBoot(build: () => Promise<DynamicModule>): Promise<DynamicModule> {
  return new LazyPromise(build);
}

function settingsProviders({ useFactory, inject, useClass, useExisting }: McpToolsAsyncOptions): Provider[] {
  if (useFactory) return [{ provide: MCP_TOOLS_OPTIONS, useFactory, inject }];
  const provider: Provider = {
    provide: MCP_TOOLS_OPTIONS,
    useFactory: (factory: McpToolsOptionsFactory) => {
      if (typeof factory.createMcpToolsOptions === 'function') return factory.createMcpToolsOptions();
      throw new Error(
        `McpToolsModule.forRootAsync: ${factory.constructor.name} needs a createMcpToolsOptions method.`,
      );
    },
    inject: [useClass ?? useExisting].filter((token) => token !== undefined),
  };
  return useClass ? [useClass, provider] : [provider];
}

async function assemble(shape: McpToolsShape, settings: Provider[], caller?: string): Promise<DynamicModule> {
  const { basePackages = [], imports = [], endpoints = [{}], load } = shape;
  if (basePackages !== false && !caller) {
    throw new Error(
      'McpToolsModule cannot tell which file called it. Set basePackages to false, and list the tool classes as providers.',
    );
  }
  installContainerHook();
  const found =
    basePackages === false
      ? { classes: [], unmarked: new Map() }
      : await scan([basePackages].flat(), caller ?? '', load);
  return {
    module: McpToolsModule,
    global: true,
    imports: [DiscoveryModule, EarlyShutdownModule, ...imports],
    controllers: endpoints.map(endpointController),
    providers: [
      ...settings,
      { provide: ScannedClasses, useValue: new ScannedClasses(found) },
      ...coreProviders(endpoints, await featureDefinitions()),
    ],
    exports: EXPORTS,
  };
}
