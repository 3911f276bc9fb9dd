import type { CallToolResult, Tool } from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import { portableSchema } from '../schema/json/profiles.js';
import { objectOf } from '../schema/json/refs.js';
import type { JsonSchema } from '../schema/schema.types.js';
import { cached } from '../support/collections.js';
import { isObject, withoutUndefined } from '../support/json.js';
import type { ToolDefinition } from '../tool/tool.types.js';
import type { Era } from './era.js';

const listedOutputs = {
  legacy: new WeakMap<JsonSchema, JsonSchema>(),
  modern: new WeakMap<JsonSchema, JsonSchema>(),
};

/** A tool's entry in `tools/list`. */
export function listedTool(tool: ToolDefinition, era: Era): Tool {
  const { name, title, description, icons, annotations, _meta } = tool;
  const inputSchema = withObjectFields(tool.inputSchema);
  const outputSchema = tool.outputSchema && listedOutput(tool.outputSchema, era);
  return withoutUndefined({
    name,
    title,
    description,
    icons,
    inputSchema,
    outputSchema,
    annotations,
    _meta,
  }) as Tool;
}

/** The 2025 revisions allow only an object as a structured result, so any other schema goes under `result`. */
function listedOutput(json: JsonSchema, era: Era): JsonSchema {
  return cached(listedOutputs[era], json, () => {
    const portable = portableSchema(json, era === 'legacy');
    const isWrapped = era === 'legacy' && json.type !== 'object';
    return isWrapped ? objectOf([{ name: 'result', json: portable }]) : withObjectFields(portable);
  });
}

/** Rewrites top-level fields whose schema is `true` or `false` as objects. SDK v1 refuses the whole list for one. */
export function withObjectFields(json: JsonSchema): JsonSchema {
  const { properties } = json;
  if (!isObject(properties) || Object.values(properties).every(isObject)) return json;
  const asObject = (field: unknown): unknown =>
    isObject(field) ? field : field === false ? { not: {} } : {};
  const fields = Object.entries(properties).map(([name, field]) => [name, asObject(field)]);
  return { ...json, properties: Object.fromEntries(fields) };
}

/** A result in the shape of the output schema that `listedTool` has listed. */
export function sentResult(result: ToolResult, { outputSchema }: ToolDefinition, era: Era): CallToolResult {
  const data = result.structuredContent;
  const fits = isObject(data) && (!outputSchema || outputSchema.type === 'object');
  if (era === 'modern' || data === undefined || fits) return result as CallToolResult;
  return { ...result, structuredContent: { result: data } };
}
