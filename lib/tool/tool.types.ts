import type { ToolAnnotations } from '@modelcontextprotocol/server';
import type { CallOptions, Definition, TaskMode, ToolResult } from '../call/call.types.js';
import type { JsonSchema } from '../schema/schema.types.js';

/** A tool as a model sees it. */
export interface ToolDefinition extends Definition {
  readonly inputSchema: JsonSchema;
  readonly outputSchema?: JsonSchema;
  readonly annotations?: ToolAnnotations;
  /** Whether MCP clients get the tool. Otherwise it is for in-process callers only. */
  readonly expose: boolean;
  /** Set if the tool runs as a task. */
  readonly task?: TaskMode;
}

/** Anything callable: a decorated method, a function, a remote tool. */
export interface ToolCallback extends ToolDefinition {
  /** Rejects with a `ToolError` when the call fails. */
  execute(args?: unknown, options?: CallOptions): Promise<ToolResult>;
}
