import type { Implementation } from '@modelcontextprotocol/server';
import type { Policy } from '../call/policy.js';
import type { Runtime } from '../call/runtime.js';
import type { ContentCatalog } from '../resources/content.catalog.js';
import type { RemoteContent } from '../resources/remote-content.js';
import type { SearchMode } from '../search/search.options.js';
import type { Skills } from '../skills/skills.js';
import type { AppTasks } from '../tasks/app-tasks.js';
import type { GatewayMark } from '../tool/gateway-mark.js';
import type { PerUserTools } from '../tool/per-user-tools.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import type { ToolCallback } from '../tool/tool.types.js';
import type { McpServingOptions } from './server.options.js';

/** What an app has to serve. */
export interface ServedApp {
  readonly runtime: Runtime;
  readonly policy: Policy;
  readonly options: McpServingOptions;
  readonly info: Implementation;
  readonly openTelemetry: boolean;
  readonly tools: ToolCallbackProvider & { get(name: string): ToolCallback | undefined };
  /** Without them, a task tool runs within its request. */
  readonly tasks?: AppTasks;
  readonly perUser?: PerUserTools;
  readonly remoteContent?: RemoteContent;
  readonly mark?: GatewayMark;
  /** Their files are among the `content`. */
  readonly skills?: Skills;
  content(): ContentCatalog;
}

/** What an endpoint or a connection serves of an app. */
export interface Offer {
  /** Serves only what has at least one of these tags. Default: everything, less the tags of any endpoint with its own guards or `resource`. */
  tags?: readonly string[];
  /** Lists three small tools that find and call the others. `always` has names or globs of tools to list anyway. */
  search?: SearchMode;
}
