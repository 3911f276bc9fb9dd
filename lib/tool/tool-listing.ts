import type { CallToolResult, Tool } from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import { objectOf } from '../schema/fields.js';
import { isObject, withoutUndefined } from '../support/json.js';
import type { ToolDefinition } from './tool.types.js';

/** The 2025 revisions take only objects as structured results, so anything else goes under `result`. */
export type Era = 'legacy' | 'modern';

export const MODERN_VERSION = '2026-07-28';

/** A tool as `tools/list` shows it. */
export function listedTool(tool: ToolDefinition, era: Era): Tool {
  const { name, title, description, inputSchema, annotations, _meta } = tool;
  let { outputSchema } = tool;
  if (era === 'legacy' && outputSchema && outputSchema.type !== 'object') {
    outputSchema = objectOf([{ name: 'result', json: outputSchema, optional: false }]);
  }
  return withoutUndefined({
    name,
    title,
    description,
    inputSchema,
    outputSchema,
    annotations,
    _meta,
  }) as Tool;
}

/** A result in the shape that `listedTool` promised. */
export function sentResult(result: ToolResult, { outputSchema }: ToolDefinition, era: Era): CallToolResult {
  const data = result.structuredContent;
  const fits = isObject(data) && (!outputSchema || outputSchema.type === 'object');
  if (era === 'modern' || data === undefined || fits) return result as CallToolResult;
  return { ...result, structuredContent: { result: data } };
}
