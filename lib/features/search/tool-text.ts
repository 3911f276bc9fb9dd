import { resolve, subschemasOf } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject } from '../../support/json.js';
import type { ToolDefinition } from '../../tool/tool.types.js';

/** A remote server may list a megabyte for one tool. */
const MAX_FIELD_LENGTH = 4000;
const MAX_SCHEMA_NODES = 200;

/** What a search reads of a tool. */
export interface ToolText {
  readonly name: string;
  readonly description: string;
  readonly parameters: string;
}

export function textOfTool({ name, title, annotations, description, inputSchema }: ToolDefinition): ToolText {
  return {
    name: joined([name, title ?? annotations?.title]),
    description: joined([description]),
    parameters: joined(parameterTexts(inputSchema)),
  };
}

/** Names, descriptions and choices, the outermost first. A definition that nothing refers to is not read. */
function parameterTexts(root: JsonSchema): unknown[] {
  const texts: unknown[] = [];
  const nodes = new Set([root]);
  const visitLater = (node: unknown): unknown =>
    isObject(node) && nodes.size < MAX_SCHEMA_NODES && nodes.add(node);
  for (const node of nodes) {
    texts.push(node.description, Array.isArray(node.enum) && joined(node.enum));
    if (typeof node.$ref === 'string') visitLater(resolve(node.$ref, root));
    for (const [[keyword, name], child] of subschemasOf(node)) {
      if (keyword === 'properties') texts.push(name);
      if (keyword !== '$defs' && keyword !== 'definitions') visitLater(child);
    }
  }
  return texts;
}

function joined(texts: unknown[]): string {
  return texts
    .filter((text) => typeof text === 'string')
    .join(' ')
    .slice(0, MAX_FIELD_LENGTH);
}
