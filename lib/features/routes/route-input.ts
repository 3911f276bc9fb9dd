import { type InputLayout, unlisted } from '../../rest/input-layout.js';
import { removedFrom } from '../../rest/left-out.js';
import { markersIn } from '../../rest/withheld-secrets.js';
import { coerce, coerceFully } from '../../schema/coerce.js';
import { withValidKeys } from '../../schema/json/key-aliases.js';
import { onlyListedFields } from '../../schema/json/listed-fields.js';
import { branchesOf } from '../../schema/json/walk.js';
import type { JsonSchema, Parsed, Schema, SchemaIssue } from '../../schema/schema.types.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';

/** The input of a tool without `inputSchema`. It checks no value, so the route answers as it would over REST. */
export function listedInput(layout: InputLayout, untyped: readonly string[]): Schema {
  const { json } = layout;
  return {
    json,
    untyped,
    read: (value) => coerceFully(value, json),
    parse: (value) => refusalOf(value, (input) => layout.unlistedIn(input)) ?? { value },
  };
}

/** The input of a tool with its own `inputSchema`. Only the fields that it lists reach the route. */
export function givenInput(schema: Schema): Schema {
  const { json, plain, enforced = json } = schema;
  const fields = fieldsOf(json);
  const names = fields.map(([name]) => name);
  const defaults = withoutUndefined(Object.fromEntries(fields.map(([name, field]) => [name, field.default])));
  return {
    json,
    read: schema.read,
    plain:
      plain &&
      ((value, parsed) => onlyListedFields({ ...defaults, ...(plain(value, parsed) as object) }, json)),
    parse(given) {
      const value = coerce(given, enforced);
      return refusalOf(value, (input) => unlistedIn(input, json, names)) ?? schema.parse(value);
    },
  };
}

/** The fields at the top of a schema, in any of its branches. */
export function fieldsOf(json: JsonSchema): [string, JsonSchema][] {
  return branchesOf(json, json).flatMap(({ properties }) =>
    Object.entries(Object(properties) as Record<string, JsonSchema>),
  );
}

/** Lists a key such as `ids[]` under a name that hosts take. From `read` on, the arguments have the real key again. */
export function withListableKeys(schema: Schema): Schema {
  const { json, restore } = withValidKeys(schema.json) ?? {};
  if (!json || !restore) return schema;
  const { read = (value: unknown): unknown => value } = schema;
  return {
    ...schema,
    json,
    enforced: schema.json,
    read: (value) => read(restore(value)),
    parse: (value) => schema.parse(restore(value)),
  };
}

function unlistedIn(input: JsonObject, json: JsonSchema, names: readonly string[]): SchemaIssue[] {
  return removedFrom(input, onlyListedFields(input, json)).map((path) =>
    path.length > 1 ? { path, message: 'is not a field of this tool' } : unlisted(path as string[], names),
  );
}

function refusalOf(value: unknown, findUnlisted: (input: JsonObject) => SchemaIssue[]): Parsed | undefined {
  if (!isObject(value)) return { issues: [{ message: 'expected an object' }] };
  const issues = findUnlisted(value).concat(markersIn(value));
  return issues.length > 0 ? { issues } : undefined;
}
