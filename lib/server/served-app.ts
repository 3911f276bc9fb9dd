import type { Implementation } from '@modelcontextprotocol/server';
import type { Policy } from '../call/policy.js';
import type { Runtime } from '../call/runtime.js';
import type { PerUserTools } from '../tool/per-user-tools.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import type { ToolCallback } from '../tool/tool.types.js';
import type { Feature } from './feature.js';
import type { McpServingOptions } from './server.options.js';

/** What an app has to serve. */
export interface ServedApp {
  readonly runtime: Runtime;
  readonly policy: Policy;
  readonly options: McpServingOptions;
  readonly info: Implementation;
  readonly openTelemetry: boolean;
  readonly tools: ToolCallbackProvider & { get(name: string): ToolCallback | undefined };
  readonly perUser?: PerUserTools;
  readonly features: readonly Feature[];
}
