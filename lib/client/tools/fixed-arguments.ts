import { contextOf } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import { ToolError } from '../../call/tool.error.js';
import type { JsonSchema, Schema } from '../../schema/schema.types.js';
import { isObject, type JsonObject, toJson } from '../../support/json.js';
import { quote } from '../../support/text.js';
import type { FixedArguments } from '../server-entry.js';

/** The keywords whose schemas describe the same object as the schema that holds them. */
const SAME_OBJECT = ['allOf', 'anyOf', 'oneOf', 'then', 'else'];

/** Removes the fixed arguments. Throws if one is missing, since a misspelt name would leave the real one open. */
export function withoutArguments(schema: JsonSchema, names: readonly string[]): JsonSchema {
  const missing = names.find((name) => !Object.hasOwn(Object(schema.properties), name));
  if (missing !== undefined)
    throw new Error(`it has no argument ${quote(missing)}, which its entry fixes. Correct the fixed option.`);
  return names.length > 0 ? (omitting(schema, names) as JsonSchema) : schema;
}

function omitting(node: unknown, names: readonly string[]): unknown {
  if (Array.isArray(node)) return node.map((branch) => omitting(branch, names));
  if (!isObject(node)) return node;
  const copy = { ...node };
  if (isObject(node.properties)) copy.properties = without(node.properties, (key) => names.includes(key));
  if (Array.isArray(node.required))
    copy.required = node.required.filter((key) => !names.includes(key as string));
  for (const keyword of SAME_OBJECT) if (keyword in node) copy[keyword] = omitting(node[keyword], names);
  return copy;
}

/** Drops what a caller sends for the arguments. Some servers, as those in Go, match names in any letter case. */
export function ignoringArguments(input: Schema, names: readonly string[]): Schema {
  if (names.length === 0) return input;
  const folded = (name: string): string => name.toUpperCase().toLowerCase();
  const fixed = new Set(names.map(folded));
  const isFixed = (key: string): boolean =>
    fixed.has(folded(key)) && !Object.hasOwn(Object(input.json.properties), key);
  return {
    json: input.json,
    read: (value) => input.read?.(isObject(value) && !value.toJSON ? without(value, isFixed) : value),
    // As JSON first, since a `toJSON` could bring the keys back.
    parse: (value) => {
      const given = toJson(value);
      return input.parse(isObject(given) ? without(given, isFixed) : given);
    },
  };
}

/** Refuses the call if a value is missing, since a server may read an absent tenant as every tenant. */
export async function withFixedValues(
  args: JsonObject,
  fixed: FixedArguments,
  call: Call,
): Promise<JsonObject> {
  const values: [string, unknown][] = [];
  for (const [name, given] of Object.entries(fixed)) {
    const value = toJson(typeof given === 'function' ? await given(contextOf(call)) : given);
    if (value === null && given !== null) {
      const message = `${call.operation.displayName} was refused: the app has no ${quote(name)} for this caller.`;
      throw new ToolError(message, { code: 'FORBIDDEN' });
    }
    values.push([name, value]);
  }
  return Object.fromEntries([...Object.entries(args), ...values]);
}

function without(object: JsonObject, isDropped: (key: string) => boolean): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !isDropped(key)));
}
