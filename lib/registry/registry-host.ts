import type { CallOptions } from '../call/call.types.js';
import { type Policy, standalonePolicy } from '../call/policy.js';
import { type ToolError, toolNotFound } from '../call/tool.error.js';
import type { PerUserTools } from '../tool/per-user-tools.js';

/** What a registry needs from the app around it. */
export interface RegistryHost {
  readonly policy: Policy;
  readonly perUser?: PerUserTools;

  /** Whether Nest has created every provider. */
  isBuilt(): boolean;
  /** The error for a name that no tool has. It may wait for a server that could supply the name. */
  whyMissing(name: string, options?: CallOptions): ToolError | Promise<ToolError>;
}

/** For a registry that no app has made. */
export function standaloneHost(): RegistryHost {
  return { policy: standalonePolicy(), isBuilt: () => true, whyMissing: toolNotFound };
}
