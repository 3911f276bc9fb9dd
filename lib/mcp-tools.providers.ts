import { type InjectionToken, Logger, type Provider } from '@nestjs/common';
import { APP_FILTER, ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { DEFAULT_LIMITS } from './call/limits.js';
import { Runtime } from './call/runtime.js';
import { checkSettings } from './check-module-options.js';
import { readLock } from './client/lock-file.js';
import { McpConnections, RemoteServers } from './client/mcp.connections.js';
import { RouteExplorer } from './features/routes/route.explorer.js';
import { McpToolsInterceptor } from './mcp-tools.interceptor.js';
import { McpToolsLifecycle } from './mcp-tools.lifecycle.js';
import { MCP_TOOLS_OPTIONS, type McpToolsSettings } from './mcp-tools.options.js';
import { AppPolicy } from './nest/app-policy.js';
import { ToolExplorer } from './nest/discovery/tool.explorer.js';
import { AppEnhancers, BuiltMarker } from './nest/pipeline/app-enhancers.js';
import type { RegistryHost } from './registry/registry-host.js';
import { ToolRegistry } from './registry/tool.registry.js';
import type { McpEndpointOptions } from './server/http/endpoint.options.js';
import { HttpEndpoints } from './server/http/http-endpoints.js';
import { McpNotifier } from './server/mcp.notifier.js';
import { ServerHost } from './server/server-host.js';
import { Skills } from './skills/skills.js';
import { withoutUndefined } from './support/json.js';
import { AppTasks } from './tasks/app-tasks.js';
import { QueueIntake } from './tasks/queue-intake.js';
import { GatewayMark } from './tool/gateway-mark.js';
import { ToolCallbackProvider } from './tool/tool-callback.provider.js';

export const EXPORTS = [ToolRegistry, ToolCallbackProvider, McpConnections, McpNotifier];

/** What the app serves: the registry, the remote servers and the tasks, which it needs as they need it, and the skills. */
class Sources {
  readonly registry: ToolRegistry;
  readonly remotes: RemoteServers;
  readonly mark: GatewayMark;
  readonly tasks: AppTasks;
  skills?: Skills;

  constructor(
    settings: McpToolsSettings,
    policy: AppPolicy,
    enhancers: AppEnhancers,
    private readonly explorer: ToolExplorer,
  ) {
    this.mark = new GatewayMark(appearanceOf(settings).info.name, settings.server?.stateSecret);
    const lock = settings.lockFile === undefined ? undefined : readLock(settings.lockFile);
    this.remotes = new RemoteServers({ policy, mark: this.mark, lock, ...appearanceOf(settings) }, (tools) =>
      this.registry.register(tools),
    );
    const host: RegistryHost = {
      policy,
      perUser: this.remotes.perUser,
      search: settings.search,
      isBuilt: () => enhancers.isBuilt(),
      whyMissing: (name, options) => this.remotes.whyMissing(name, options),
    };
    this.registry = ToolRegistry.forApp(host, explorer);
    this.tasks = new AppTasks(settings.tasks, settings.server?.stateSecret, policy, this.registry);
    policy.tasks = new QueueIntake(this.tasks);
  }

  async fill({ tools = [], mcpServers = {}, skills }: McpToolsSettings): Promise<this> {
    try {
      if (skills) this.skills = await Skills.load(skills, this.registry.policy.runtime.log);
      this.explorer.addContent(this.skills?.resources ?? []);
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
      const { limits = {}, server } = checkSettings(settings);
      return new Runtime({ ...DEFAULT_LIMITS, ...withoutUndefined(limits) }, new Logger('McpTools'), server);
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
    factory(AppTasks, [Sources], ({ tasks }: Sources) => tasks),
    factory(McpConnections, [RemoteServers], (remotes: RemoteServers) => new McpConnections(remotes)),
    factory(
      ServerHost,
      [MCP_TOOLS_OPTIONS, Runtime, ToolRegistry, ToolExplorer, Sources],
      (
        settings: McpToolsSettings,
        runtime: Runtime,
        tools: ToolRegistry,
        explorer: ToolExplorer,
        { mark, remotes, tasks, skills }: Sources,
      ) =>
        new ServerHost({
          ...appearanceOf(settings),
          runtime,
          policy: tools.policy,
          options: settings.server ?? {},
          tools,
          tasks,
          perUser: remotes.perUser,
          remoteContent: remotes.content,
          mark,
          skills,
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
    McpToolsInterceptor,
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
