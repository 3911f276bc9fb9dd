import { isSpecType, type Tool, type ToolAnnotations } from '@modelcontextprotocol/client';
import { forEachSchema } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject, type JsonObject, parseJson, toJson, withoutUndefined } from '../../support/json.js';
import { usableIcons } from '../../tool/tool.options.js';

/** An entry of a remote's `tools/list` that has a name. Nothing else about it is known yet. */
export type ListEntry = JsonObject & { name: string };

export function isNamed(entry: unknown): entry is ListEntry {
  return isObject(entry) && typeof entry.name === 'string' && entry.name.trim() !== '';
}

/** Turns a list entry into a valid `Tool`, repairing the mistakes that have one clear meaning. Throws otherwise. */
export function readListedTool(entry: ListEntry): Tool {
  const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  const tool = withoutUndefined({
    name: entry.name,
    title: text(entry.title),
    description: text(entry.description),
    icons: usableIcons(entry.icons),
    inputSchema: { type: 'object', ...readSchema(entry.inputSchema) },
    outputSchema: readSchema(entry.outputSchema),
    annotations: isObject(entry.annotations) ? readAnnotations(entry.annotations) : undefined,
    _meta: isObject(entry._meta) ? entry._meta : undefined,
  });
  if ([tool.inputSchema.type].flat().includes('object')) tool.inputSchema.type = 'object';
  if (isSpecType.Tool(tool)) return tool as Tool;
  throw new Error('its inputSchema does not describe an object.');
}

function readAnnotations(given: JsonObject): ToolAnnotations {
  return Object.fromEntries(
    Object.entries(given).filter(([key, value]) => isSpecType.ToolAnnotations({ [key]: value })),
  );
}

function readSchema(given: unknown): JsonSchema | undefined {
  if (given === undefined || given === null) return undefined;
  const schema = typeof given === 'string' ? parseJson(given) : toJson(given);
  if (!isObject(schema)) throw new Error('one of its schemas is not an object.');
  forEachSchema(schema, modernize);
  return schema;
}

/** Rewrites the forms that older drafts and generators in other languages use, which validation would refuse. */
function modernize(node: JsonSchema): void {
  for (const keyword in node) {
    if (node[keyword] === null && keyword !== 'const' && keyword !== 'default') delete node[keyword];
  }
  if (node.type === undefined) delete node.nullable;
  if (typeof node.required === 'boolean') delete node.required;
  if (Array.isArray(node.properties) && node.properties.length === 0) node.properties = {};
  if (isObject(node.properties)) {
    for (const [name, value] of Object.entries(node.properties)) {
      if (typeof value === 'boolean') node.properties[name] = value ? {} : { not: {} };
    }
  }
  for (const [exclusive, bound] of [
    ['exclusiveMinimum', 'minimum'],
    ['exclusiveMaximum', 'maximum'],
  ] as const) {
    if (node[exclusive] === true && node[bound] !== undefined) node[exclusive] = node[bound];
    else if (typeof node[exclusive] === 'boolean') delete node[exclusive];
  }
}

/** Whether a listed tool of the 2025 revisions refuses a call that does not ask for a task. */
export function needsTask({ execution }: JsonObject): boolean {
  return isObject(execution) && execution.taskSupport === 'required';
}
