import { type InjectionToken, Logger, type Provider } from '@nestjs/common';
import { APP_FILTER, ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { DEFAULT_LIMITS } from './call/limits.js';
import { Runtime } from './call/runtime.js';
import { checkSettings } from './check-module-options.js';
import { readLock } from './client/lock/lock-file.js';
import { McpConnections } from './client/mcp.connections.js';
import { RemoteServers } from './client/remote-servers.js';
import { ToolExplorer } from './discovery/tool.explorer.js';
import { McpToolsLifecycle } from './mcp-tools.lifecycle.js';
import { MCP_TOOLS_OPTIONS, type McpToolsSettings } from './mcp-tools.options.js';
import { AppPolicy } from './method/app-policy.js';
import { AppEnhancers, BuiltMarker } from './method/pipeline/app-enhancers.js';
import type { RegistryHost } from './registry/registry-host.js';
import { ToolRegistry } from './registry/tool.registry.js';
import { RouteExplorer } from './routes/route.explorer.js';
import type { McpEndpointOptions } from './server/http/endpoint.options.js';
import { HttpEndpoints } from './server/http/http-endpoints.js';
import { McpNotifier } from './server/mcp.notifier.js';
import { ServerHost } from './server/server-host.js';
import { withoutUndefined } from './support/json.js';
import { GatewayMark } from './tool/gateway-mark.js';
import { ToolCallbackProvider } from './tool/tool-callback.provider.js';

export const EXPORTS = [ToolRegistry, ToolCallbackProvider, McpConnections, McpNotifier];

/** The registry and the remote servers, which each need the other. */
class Sources {
  readonly registry: ToolRegistry;
  readonly remotes: RemoteServers;
  readonly mark: GatewayMark;

  constructor(
    settings: McpToolsSettings,
    policy: AppPolicy,
    enhancers: AppEnhancers,
    explorer: ToolExplorer,
  ) {
    this.mark = new GatewayMark(appearanceOf(settings).info.name, settings.server?.stateSecret);
    const lock = settings.lockFile === undefined ? undefined : readLock(settings.lockFile);
    this.remotes = new RemoteServers({ policy, mark: this.mark, lock, ...appearanceOf(settings) }, (tools) =>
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

  async fill({ tools = [], mcpServers = {} }: McpToolsSettings): Promise<this> {
    try {
      for (const source of tools) this.registry.register(source);
      await Promise.all(Object.entries(mcpServers).map(([name, entry]) => this.remotes.add(name, entry)));
      return this;
    } catch (error) {
      await this.remotes.close();
      throw error;
    }
  }
}

/** How the parts of one app are made, in the order in which they need each other. */
export function coreProviders(endpoints: readonly McpEndpointOptions[]): Provider[] {
  return [
    AppEnhancers,
    { provide: APP_FILTER, useClass: BuiltMarker },
    factory(Runtime, [MCP_TOOLS_OPTIONS], (settings: unknown) => {
      const limits = { ...DEFAULT_LIMITS, ...withoutUndefined(checkSettings(settings).limits ?? {}) };
      return new Runtime(limits, new Logger('McpTools'));
    }),
    factory(
      AppPolicy,
      [Runtime, AppEnhancers, MCP_TOOLS_OPTIONS],
      (...parts: ConstructorParameters<typeof AppPolicy>) => new AppPolicy(...parts),
    ),
    RouteExplorer,
    ToolExplorer,
    { provide: ToolCallbackProvider, useExisting: ToolExplorer },
    // Async, so that whoever injects the registry finds the remote tools in it.
    factory(
      Sources,
      [MCP_TOOLS_OPTIONS, AppPolicy, AppEnhancers, ToolExplorer],
      (...parts: ConstructorParameters<typeof Sources>) => new Sources(...parts).fill(parts[0]),
    ),
    factory(ToolRegistry, [Sources], ({ registry }: Sources) => registry),
    factory(RemoteServers, [Sources], ({ remotes }: Sources) => remotes),
    factory(McpConnections, [RemoteServers], (remotes: RemoteServers) => new McpConnections(remotes)),
    factory(
      ServerHost,
      [MCP_TOOLS_OPTIONS, Runtime, ToolRegistry, ToolExplorer, Sources],
      (
        settings: McpToolsSettings,
        runtime: Runtime,
        tools: ToolRegistry,
        explorer: ToolExplorer,
        { mark, remotes }: Sources,
      ) =>
        new ServerHost({
          ...appearanceOf(settings),
          runtime,
          policy: tools.policy,
          options: settings.server ?? {},
          tools,
          perUser: remotes.perUser,
          remoteContent: remotes.content,
          mark,
          content: () => explorer.getContent(),
        }),
    ),
    factory(McpNotifier, [ServerHost], ({ notices }: ServerHost) => new McpNotifier(notices)),
    factory(
      HttpEndpoints,
      [ServerHost, HttpAdapterHost, ApplicationConfig],
      (serverHost: ServerHost, host: HttpAdapterHost, config: ApplicationConfig) =>
        new HttpEndpoints(endpoints, serverHost, host, config),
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
