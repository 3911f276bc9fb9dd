import { Inject, Injectable, type InjectionToken, Logger, type Provider } from '@nestjs/common';
import {
  APP_FILTER,
  ApplicationConfig,
  DiscoveryService,
  HttpAdapterHost,
  ModulesContainer,
} from '@nestjs/core';
import { DEFAULT_LIMITS, Runtime } from './call/runtime.js';
import { checkSettings } from './check-module-options.js';
import { readLock } from './client/lock-file.js';
import { McpConnections, RemoteServers } from './client/mcp.connections.js';
import type { FeatureApp } from './features/feature-definition.js';
import { featureDefinitions } from './mcp-tools.features.js';
import { McpToolsLifecycle } from './mcp-tools.lifecycle.js';
import { MCP_TOOLS_OPTIONS, type McpToolsSettings } from './mcp-tools.options.js';
import { AppPolicy } from './nest/app-policy.js';
import { ToolExplorer } from './nest/discovery/tool.explorer.js';
import { McpToolsInterceptor } from './nest/first-interceptor.js';
import { AppEnhancers, BuiltMarker } from './nest/pipeline/app-enhancers.js';
import { type RegistryHost, ToolRegistry } from './registry/tool.registry.js';
import type { Feature } from './server/feature.js';
import { endpointOf, HttpEndpoints } from './server/http/http-endpoints.js';
import { McpNotifier } from './server/notifications/notices.js';
import { ServerHost } from './server/server-host.js';
import type { McpEndpointOptions } from './server/server.options.js';
import { withoutUndefined } from './support/json.js';
import { ToolCallbackProvider } from './tool/tool-callback.provider.js';

export const EXPORTS = [ToolRegistry, ToolCallbackProvider, McpConnections, McpNotifier];

/** What the app serves: the registry, the remote servers and the features, which all need each other. */
@Injectable()
class Sources implements FeatureApp {
  readonly registry: ToolRegistry;
  readonly remotes: RemoteServers;
  readonly info: FeatureApp['info'];
  readonly nest: FeatureApp['nest'];

  constructor(
    @Inject(MCP_TOOLS_OPTIONS) private readonly settings: McpToolsSettings,
    readonly policy: AppPolicy,
    readonly explorer: ToolExplorer,
    enhancers: AppEnhancers,
    discovery: DiscoveryService,
    config: ApplicationConfig,
    modules: ModulesContainer,
    adapterHost: HttpAdapterHost,
  ) {
    this.nest = { discovery, config, modules, adapterHost };
    this.info = appearanceOf(settings).info;
    const lock = settings.lockFile === undefined ? undefined : readLock(settings.lockFile);
    this.remotes = new RemoteServers({ policy, lock, ...appearanceOf(settings) }, (tools) =>
      this.registry.register(tools),
    );
    const host: RegistryHost = {
      policy,
      perUser: this.remotes.perUser,
      isBuilt: () => enhancers.isBuilt(),
      whyMissing: (name, options) => this.remotes.whyMissing(name, options),
    };
    this.registry = ToolRegistry.forApp(host, explorer);
  }

  get features(): readonly Feature[] {
    return this.policy.features;
  }

  async fill(): Promise<this> {
    const { tools = [], mcpServers = {} } = this.settings;
    try {
      for (const definition of await featureDefinitions()) {
        const feature = await definition.create(this, this.settings);
        if (feature) this.policy.features.push(feature);
      }
      for (const source of tools) this.registry.register(source);
      await Promise.all(Object.entries(mcpServers).map(([name, entry]) => this.remotes.add(name, entry)));
      return this;
    } catch (error) {
      await this.remotes.close();
      throw error;
    }
  }
}

/** The `Sources`, once the features have been created and the remote servers have had their time to connect. */
const FILLED = Symbol('Sources');

/** How the parts of one app are made, in the order in which they need each other. */
export function coreProviders(endpoints: readonly McpEndpointOptions[]): Provider[] {
  return [
    AppEnhancers,
    { provide: APP_FILTER, useClass: BuiltMarker },
    factory(Runtime, [MCP_TOOLS_OPTIONS], async (settings: unknown) => {
      const { limits = {}, server } = await checkSettings(settings);
      return new Runtime({ ...DEFAULT_LIMITS, ...withoutUndefined(limits) }, new Logger('McpTools'), server);
    }),
    factory(
      AppPolicy,
      [Runtime, AppEnhancers, MCP_TOOLS_OPTIONS],
      (...parts: ConstructorParameters<typeof AppPolicy>) => new AppPolicy(...parts),
    ),
    ToolExplorer,
    Sources,
    // Whoever injects one of these waits for the features' steps, and finds the remote tools in the registry.
    factory(FILLED, [Sources], (sources: Sources) => sources.fill()),
    factory(ToolCallbackProvider, [FILLED], ({ explorer }: Sources) => explorer),
    factory(ToolRegistry, [FILLED], ({ registry }: Sources) => registry),
    factory(RemoteServers, [FILLED], ({ remotes }: Sources) => remotes),
    factory(McpConnections, [RemoteServers], (remotes: RemoteServers) => new McpConnections(remotes)),
    factory(
      ServerHost,
      [MCP_TOOLS_OPTIONS, FILLED],
      (settings: McpToolsSettings, { policy, registry, remotes, features }: Sources) =>
        new ServerHost({
          ...appearanceOf(settings),
          runtime: policy.runtime,
          policy,
          options: settings.server ?? {},
          tools: registry,
          perUser: remotes.perUser,
          features,
        }),
    ),
    factory(McpNotifier, [ServerHost], ({ notices }: ServerHost) => new McpNotifier(notices)),
    factory(
      HttpEndpoints,
      [ServerHost, HttpAdapterHost, ApplicationConfig],
      (serverHost: ServerHost, host: HttpAdapterHost, config: ApplicationConfig) =>
        new HttpEndpoints(endpoints, serverHost, host, config),
    ),
    factory(
      McpToolsInterceptor,
      [FILLED, AppEnhancers, HttpEndpoints],
      ({ nest, features }: Sources, enhancers: AppEnhancers, http: HttpEndpoints) => {
        const first = features.flatMap(({ firstInterceptor }) => firstInterceptor ?? []);
        return new McpToolsInterceptor(nest, enhancers, first, (controller) => {
          const endpoint = endpointOf(controller);
          return endpoint && ((request) => http.runsInterceptors(endpoint, request));
        });
      },
    ),
    McpToolsLifecycle,
  ];
}

function factory(
  provide: InjectionToken,
  inject: InjectionToken[],
  useFactory: (...parts: never[]) => unknown,
): Provider {
  return { provide, inject, useFactory: useFactory as (...parts: unknown[]) => unknown };
}

/** How the app appears to clients and to remote servers. */
export function appearanceOf({
  server = {},
  openTelemetry = false,
}: McpToolsSettings): Pick<ServerHost['app'], 'info' | 'openTelemetry'> {
  return {
    info: { name: server.name ?? 'nestjs-mcp-tools', version: server.version ?? '1.0.0' },
    openTelemetry,
  };
}
