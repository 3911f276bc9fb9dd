import { forEachSchema } from '../schema/json/walk.js';
import type { JsonSchema } from '../schema/schema.types.js';
import { isObject, toJson } from '../support/json.js';
import { quote } from '../support/text.js';

/** Asks 2026 clients to repeat an argument in a header. A client leaves out a tool that has an invalid one. */
const MARK = 'x-mcp-header';
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const TYPES: unknown[] = ['string', 'integer', 'boolean'];

/** The schemas that carry a mark, inside a tool's input schema. */
export function markedIn(root: JsonSchema): JsonSchema[] {
  const marked: JsonSchema[] = [];
  forEachSchema(root, (node) => MARK in node && marked.push(node));
  return marked;
}

/** What is wrong with the first invalid mark. */
export function headerMarkProblem(root: JsonSchema): string | undefined {
  const marked = markedIn(root);
  if (marked.length === 0) return undefined;
  const fields = new Set(fieldsOf(root));
  const taken = new Set<string>();
  for (const node of marked) {
    const name = node[MARK];
    if (typeof name !== 'string') return `${MARK} must be a string, such as "Region".`;
    const label = `${MARK} ${quote(name)}`;
    if (!HEADER_NAME.test(name)) return `${label} is not a header name. Use letters, digits and "-".`;
    if (!fields.has(node))
      return `${label} must be on a property, and not inside an array, a union or a $ref. Move it or remove it.`;
    if (!TYPES.includes(node.type))
      return `${label} must be on a property whose one type is string, integer or boolean. Change the type or remove it.`;
    if (taken.has(name.toLowerCase())) return `${label} is used twice, whatever its case. Rename one.`;
    taken.add(name.toLowerCase());
  }
  return undefined;
}

/** A copy of an input schema that asks for no headers. */
export function withoutHeaderMarks<Schema extends JsonSchema>(root: Schema): Schema {
  const copy = toJson(root) as Schema;
  for (const node of markedIn(copy)) delete node[MARK];
  return copy;
}

/** The schemas that are reached through `properties` alone. */
function fieldsOf({ properties }: JsonSchema): JsonSchema[] {
  const own = isObject(properties) ? Object.values(properties).filter(isObject) : [];
  return own.flatMap((field) => [field, ...fieldsOf(field)]);
}
