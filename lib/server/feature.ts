import type {
  CallToolResult,
  Server,
  ServerCapabilities,
  ServerExtension,
  Tool,
} from '@modelcontextprotocol/server';
import type { Observable } from 'rxjs';
import type { Caller } from '../call/call.types.js';
import type { Operation } from '../call/operation.js';
import type { CallFeature } from '../nest/app-policy.js';
import type { FirstInterceptor } from '../nest/first-interceptor.js';
import type { JsonObject } from '../support/json.js';
import type { ToolBinding, ToolTarget } from '../tool/tool-binding.js';
import type { SearchMode, TagChoice } from '../tool/tool-filter.js';
import type { ToolCallback, ToolDefinition } from '../tool/tool.types.js';
import type { RequestSource } from './dispatched-request.js';
import type { Peer } from './peer.js';

/**
 * What a feature adds to an app. The core runs a list of these, in order, and knows none of them by name. Every member
 * is optional. `tools` and `step` are in `CallFeature`, and docs/maintainers/architecture.md shows how to write one.
 */
export interface Feature extends CallFeature {
  /** What it adds to one HTTP endpoint or stdio connection. */
  serve?(endpoint: Endpoint): EndpointFeature | undefined;
  /** Changes a tool's entry in `tools/list`. The entry is already in the form of the client's revision. */
  listedAs?(entry: Tool, tool: ToolDefinition): Tool;
  /** Emits when clients should fetch a list again. */
  readonly listChanges$?: Observable<ListChange>;
  /** An interceptor that has to run before all others on some of the app's controllers. */
  readonly firstInterceptor?: FirstInterceptor;
  /** Ends or deletes what it keeps for a caller. It runs on one replica, before and after the caller's calls are stopped. */
  revoke?(callerId: string): Promise<void>;
  /** By name, checks of what it needs outside this process. Each rejects while that cannot be reached. */
  probes?(): Record<string, () => Promise<unknown>> | undefined;
  /** Runs in `onModuleInit`. It throws if something is declared wrongly, which stops the boot before the app's hooks. */
  check?(): void;
  /** Runs in `onApplicationBootstrap`, when every tool is registered. An error stops the boot. */
  start?(): void | Promise<void>;
  /** Runs when the shutdown begins, and may run again. Start no new work. The app's providers stay open until it resolves. */
  stop?(): void | Promise<void>;
  /** Runs once the last call has ended, and also if `check` or `start` has stopped the boot. */
  close?(): void | Promise<void>;
}

/** A list that may have changed: for all callers, or only for the user with that `topic`. */
export interface ListChange {
  readonly list: 'tools' | 'resources' | 'prompts';
  readonly topic?: string;
}

/** What a feature adds to one endpoint. */
export interface EndpointFeature extends ProtocolHooks, ToolHooks {}

/** For a feature that answers requests of its own. */
interface ProtocolHooks {
  /** Merged into those that the endpoint declares. */
  capabilities?(): ServerCapabilities | undefined;
  /** Sections to put after the app's own instructions. */
  instructions?(caller: Caller): Promise<string[]>;
  /**
   * Sets request handlers on the SDK server of one HTTP request or stdio connection. A handler runs outside the call
   * chain, so no tool's scopes, guards or visibility apply. Ask `Endpoint` what the caller may see, and run an operation
   * through `DispatchedRequest`.
   */
  register?(server: Server, source: RequestSource): void;
  /** One of the SDK's extensions, for the server of a 2026 client. */
  extension?(source: RequestSource): ServerExtension | undefined;
  /** The operation that a request is for, so that a caller who lacks its scopes gets an OAuth challenge. */
  operationFor?(request: RawRequest, caller: Caller): Promise<Operation | undefined>;
  /** The scopes of its operations. */
  scopes?(): string[];
  /** Whether a request has to go without the global interceptors around the endpoint. `undefined` if it is not the feature's. */
  skipsInterceptors?(request: RawRequest, caller: Caller): boolean | Promise<boolean> | undefined;
  /** Whether a caller may hear of a resource's updates. */
  mayWatch?(uri: string, caller: Caller): Promise<boolean>;
}

/** Changes `tools/list` and `tools/call`. A call tries `redirect`, the app's tools, `ownTool` and `aliasedTool`. */
interface ToolHooks {
  /**
   * Changes the list so far. `usable` has all of the app's tools that the caller may use. Return the very same array for
   * the same `listed`, since that array is the key of the cached response.
   */
  listTools?(listed: readonly ToolCallback[], usable: readonly ToolCallback[]): readonly ToolCallback[];
  /** Turns a call into that of another tool, before its name is looked up. */
  redirect?(name: string, args: unknown, caller: Caller): Promise<ToolTarget | undefined>;
  /** A tool that only MCP clients can call, and that is not in the registry, unlike those of `Feature.tools`. */
  ownTool?(name: string): ToolBinding | undefined;
  /** One of the app's tools that is also known by this name. */
  aliasedTool?(name: string, caller: Caller): Promise<ToolCallback | undefined>;
  /** Changes the binding that a `tools/call` request is about to run, whichever way it was found. */
  wrap?(binding: ToolBinding): ToolBinding;
  /** As `Feature.listedAs`, for this endpoint alone. */
  listedAs?: Feature['listedAs'];
  /** Makes the response for what the feature's step gave in place of a result. Such a value has a `resultType`. */
  answer?(outcome: object, tool: ToolDefinition, peer: Peer): CallToolResult | undefined;
}

/** A request as it was sent. Nothing has checked it yet. */
export interface RawRequest {
  readonly method: unknown;
  readonly params: JsonObject;
}

/** What an endpoint or a connection serves of an app. */
export interface Offer {
  /** Serves only what has at least one of these tags. Default: everything, less the tags of any endpoint with its own guards or `resource`. */
  tags?: readonly string[];
  /** Lists three small tools that find and call the others. `always` has names or globs of tools to list anyway. */
  search?: SearchMode;
  /** Cuts a longer result, and keeps its rest and its files for `read_result` and for uploads. Default: no limit. */
  maxResultChars?: number;
}

/** One HTTP endpoint or stdio connection, as a feature sees it. */
export interface Endpoint {
  readonly offer: Offer & TagChoice;
  readonly capabilities: ServerCapabilities;
  /** Its tools before any is hidden from a caller, less those of `perUser` servers. The same array until one changes. */
  readonly offeredTools: readonly ToolCallback[];
  /** The app's tools that a caller may use here. */
  tools(caller: Caller): Promise<readonly ToolCallback[]>;
  /** The tool of this name, if the caller may use it here. */
  tool(name: string, args: unknown, caller: Caller): Promise<ToolBinding | undefined>;
  /** Whether an operation that is no tool exists here for a caller. It is worked out once for each request. */
  shows(operation: Operation, caller: Caller): boolean | Promise<boolean>;
  /** Whether a tool of this name exists here for a caller, and runs the app's interceptors itself. */
  toolRunsInterceptors(name: unknown, caller: Caller): boolean | Promise<boolean>;
}
