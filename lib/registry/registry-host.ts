import type { CallOptions } from '../call/call.types.js';
import type { ToolError } from '../call/tool.error.js';
import { type Log, STDERR_LOG } from '../support/log.js';
import { toolNotFound } from '../tool/tool-name.js';
import type { ToolCallback } from '../tool/tool.types.js';

/** What a registry needs from the app around it. */
export interface RegistryHost {
  readonly log: Log;
  /** Puts a tool under the app's limits and enhancers. */
  adopt(tool: ToolCallback): ToolCallback;
  /** Whether Nest has created every provider. */
  isBuilt(): boolean;
  /** The error for a name that no tool has. It may wait for a server that could supply the name. */
  whyMissing(name: string, options?: CallOptions): ToolError | Promise<ToolError>;
}

export const STANDALONE_HOST: RegistryHost = {
  log: STDERR_LOG,
  adopt: (tool) => tool,
  isBuilt: () => true,
  whyMissing: toolNotFound,
};
