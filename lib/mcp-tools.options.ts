import type { InjectionToken, ModuleMetadata, OptionalFactoryDependency, Type } from '@nestjs/common';
import type { Limits } from './call/runtime.js';
import type { McpServerEntry, PerUserServerEntry } from './client/server-entry.js';
import type { McpRoutesOptions } from './features/routes/routes.options.js';
import type { McpSearchOptions } from './features/search/search.options.js';
import type { McpTasksOptions } from './features/tasks/tasks.options.js';
import type { MiddlewareEntry } from './nest/app-policy.js';
import type { McpEndpointOptions, McpServingOptions } from './server/server.options.js';
import type { McpStore } from './store/store-backend.js';
import type { ToolCallbackProvider } from './tool/tool-callback.provider.js';
import type { ToolCallback } from './tool/tool.types.js';

/** The token of the `McpToolsSettings`, for `overrideProvider` in a test. */
export const MCP_TOOLS_OPTIONS = 'nestjs-mcp-tools:options';

/** The token of the entries that the app connects at boot. `overrideMcpServer` replaces its provider. */
export const MCP_SERVERS = 'nestjs-mcp-tools:servers';

/** What Nest has to know before it creates any provider. */
export interface McpToolsShape {
  /**
   * Folders or globs to scan for `@EnableTool` classes, relative to the file that calls `forRoot`.
   * Default: that file's folder. `false`: no scan.
   */
  basePackages?: string | readonly string[] | false;
  /** Further modules that scanned classes, and the settings' factory, inject from. */
  imports?: ModuleMetadata['imports'];
  /**
   * The HTTP endpoints. Default: one, at `'mcp'`. `[]`: none.
   *
   * Each is a route of the app, with these differences:
   * - A route of yours such as `:slug` or `*path` does not hide it, and Swagger leaves it out. `/mcp/` is the
   *   same route, behind the same middleware, hooks and guards.
   * - It has its own body limit, `limits.maxRequestBytes`, and leaves that of other routes alone.
   * - A browser that opens it gets a short page that says what it is, in place of the JSON with which the
   *   endpoint or a guard refuses the request. The status stays the same.
   * - On an adapter other than Express, Fastify and `@nestjs/platform-node`, the boot warns. The endpoint
   *   works there only if the adapter behaves as Express does, and a route tool stops the boot.
   *
   * A POST is answered in a type that its `Accept` header allows, and no header allows both types. If it
   * allows only `text/event-stream`, a refusal with a 4xx or 5xx status is still JSON. If it allows neither
   * that nor JSON, a 2025 request gets a 406, and a 2026 request is answered as if it allowed both.
   */
  endpoints?: readonly McpEndpointOptions[];
  /** Loads a scanned file and gives its exports, where the app's loader is an unusual one. */
  load?: (file: string) => unknown;
}

/** What may come from a factory. */
export interface McpToolsSettings {
  /**
   * How the app presents itself to MCP clients, and whom it lets in.
   *
   * The server tolerates these habits of clients:
   * - A `null` for an optional part of a message counts as left out. It is kept where it is data, as in the
   *   client's own `_meta` keys.
   * - Where the protocol wants an object, `[]` counts as `{}`, since that is how PHP and Lua write it.
   * - In the 2025 revisions, a batch may have up to 100 messages, over HTTP and stdio. Responses that have to
   *   go out as one array count against `limits.maxPendingBytes`, and may take half of it. A response that
   *   does not fit becomes an error.
   */
  server?: McpServingOptions;
  /** Tools that are no methods: from `defineTool`, `fromAiSdkTools`, an adapter or any provider. */
  tools?: readonly (ToolCallback | ToolCallbackProvider)[];
  /** Which of the app's routes are tools, besides those with `@RouteTool`, and how. */
  routes?: McpRoutesOptions;
  /** Remote servers, by name. Their tools are registered as `<name>__<tool>`. */
  mcpServers?: Record<string, McpServerEntry | PerUserServerEntry>;
  /**
   * The file that `nestjs-mcp-tools sync` writes, relative to the working directory. A remote tool that is not in it,
   * or differs from it, is withheld.
   */
  lockFile?: string;
  /**
   * Where durable records, such as sign-ins, are kept: a `RedisStore`, or for one process a Keyv instance. It needs
   * `server.stateSecret`. Default: in this process's memory.
   */
  store?: McpStore;
  /** Where and how the tools with `task` run. Default: in this process's memory. */
  tasks?: McpTasksOptions;
  /** How `registry.search`, and endpoints and bridges with `search`, find tools. Default: by their words. */
  search?: McpSearchOptions;
  /** A folder of Agent Skills to serve, each a folder with a `SKILL.md`. A path is relative to the working directory. */
  skills?: string | URL;
  /** Wraps every call to every tool, outermost first: classes of providers, objects or functions. */
  middleware?: readonly MiddlewareEntry[];
  limits?: Partial<Limits>;
  /** Global interceptors that tools do without, such as one that wraps every response. */
  skipInterceptors?: readonly Type[];
  /**
   * Traces MCP requests, incoming and outgoing, with the app's OpenTelemetry set-up, which has to start
   * before the app. Default: `false`.
   *
   * The spans are the MCP SDK's. It also records two histograms in seconds, and the module adds no others:
   * - `mcp.server.operation.duration` measures what clients ask of the app. For a job, it ends when the
   *   client gets the task's handle.
   * - `mcp.client.operation.duration` measures what the app asks of remote MCP servers, and what it sends to
   *   its own clients.
   *
   * Both have the attributes `mcp.method.name`, `gen_ai.tool.name` for a tool, and `error.type` after a
   * failure.
   */
  openTelemetry?: boolean;
}

/** The options of `McpToolsModule.forRoot`. */
export interface McpToolsOptions extends McpToolsShape, McpToolsSettings {}

/** What `useClass` and `useExisting` name. */
export interface McpToolsOptionsFactory {
  createMcpToolsOptions(): McpToolsSettings | Promise<McpToolsSettings>;
}

/** The options of `McpToolsModule.forRootAsync`. It takes one of `useFactory`, `useClass` and `useExisting`. */
export interface McpToolsAsyncOptions extends McpToolsShape {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as Nest's own `useFactory`
  useFactory?: (...injected: any[]) => McpToolsSettings | Promise<McpToolsSettings>;
  inject?: (InjectionToken | OptionalFactoryDependency)[];
  useClass?: Type<McpToolsOptionsFactory>;
  useExisting?: InjectionToken<McpToolsOptionsFactory>;
}
