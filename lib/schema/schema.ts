import { isObject, toJson } from '../support/json.js';
import { coerce } from './coerce.js';
import { dtoSchema } from './dto.schema.js';
import { earlyRefusal } from './early-refusal.js';
import { typesOf } from './json-schema-tree.js';
import { jsonSchema } from './json.schema.js';
import { RemoteSchema } from './remote.schema.js';
import type { Direction, DtoClass, JsonSchema, Schema, StandardSchema } from './schema.types.js';
import { isLarge } from './value-size.js';
import { isZod4, zodSchema, zodSchemaIn } from './zod.schema.js';

type JsonConverters = Record<Direction, (options: { target: string }) => JsonSchema>;

/** The listed schemas of remote tools. A copy of such a tool, as in `{ ...tool, name }`, must not trust them either. */
const remoteSchemas = { input: new WeakMap<object, Schema>(), output: new WeakMap<object, Schema>() };

/** The schema of a tool's whole input, which MCP wants to be an object. */
export function inputSchemaOf(source: unknown): Schema {
  const remote = remoteSchemas.input.get(source as object);
  if (remote) return remote;
  const schema = valueSchemaOf(source);
  return { ...schema, json: listedInput(schema.json) };
}

/** A schema that a remote server has listed. `warn` is told if a value has to go unchecked. */
export function remoteSchemaOf(
  json: JsonSchema,
  direction: Direction,
  warn: (reason: string) => void,
): Schema {
  const listed = direction === 'input' ? listedInput(json) : listedOutput(json);
  const remote = new RemoteSchema(json, direction, warn);
  // A value is checked as JSON, in which a `Date` is text.
  const schema: Schema = { json: listed, parse: (value) => remote.parse(toJson(value)) };
  remoteSchemas[direction].set(listed, schema);
  return schema;
}

function listedInput(json: JsonSchema): JsonSchema {
  const types = typesOf(json, json);
  if (types && !types.has('object')) {
    throw new Error(
      "it must describe an object. Wrap it, as in z.object({ value: schema }), or use @ToolParam('name', schema).",
    );
  }
  return { ...json, type: 'object' };
}

function listedOutput(json: JsonSchema): JsonSchema {
  const types = typesOf(json, json);
  return types?.size === 1 && types.has('object') ? { ...json, type: 'object' } : json;
}

/** The schema of one incoming value. It reads what models commonly send as text, such as `"3"` for 3. */
export function valueSchemaOf(source: unknown): Schema {
  const schema = convert(source, 'input');
  const read = (value: unknown): unknown => coerce(value, schema.enforced ?? schema.json);
  return { ...schema, plain: schema.plain && read, parse: (value) => schema.parse(read(value)) };
}

export function outputSchemaOf(source: unknown): Schema {
  const remote = remoteSchemas.output.get(source as object);
  if (remote) return remote;
  const schema = convert(source, 'output');
  return { ...schema, json: listedOutput(schema.json) };
}

function isStandardSchema(source: unknown): source is StandardSchema {
  return (isObject(source) || typeof source === 'function') && '~standard' in source;
}

function convert(source: unknown, direction: Direction): Schema {
  if (isZod4(source)) return zodSchema(source, direction);
  if (zodSchemaIn(source))
    return Object.assign(convert(zodSchemaIn(source), direction), { plain: (value: unknown) => value });
  if (isObject(source) && '_def' in source && 'safeParse' in source) {
    throw new Error(
      "this is a Zod 3 schema, which cannot be listed as JSON Schema. Install zod 4 and import { z } from 'zod'.",
    );
  }
  if (isStandardSchema(source)) return standardSchema(source, direction);
  if (typeof source === 'function') return dtoSchema(source as DtoClass, direction);
  if (!isObject(source))
    throw new Error('expected a Zod schema, a Standard Schema, a JSON Schema or a DTO class.');
  if (Object.values(source).some(isStandardSchema))
    throw new Error('this is a bare shape. Wrap it in z.object().');
  return jsonSchema(source, direction);
}

function standardSchema(source: StandardSchema, direction: Direction): Schema {
  const standard: StandardSchema['~standard'] & { jsonSchema?: JsonConverters } = source['~standard'];
  if (!standard.jsonSchema) {
    throw new Error(
      `this ${standard.vendor} schema does not yield JSON Schema. Wrap it with its library's converter, such as toStandardJsonSchema of @valibot/to-json-schema.`,
    );
  }
  const json = standard.jsonSchema[direction]({ target: 'draft-2020-12' });
  const findEarly = earlyRefusal(json, (excerpt) => standard.validate(excerpt));
  return {
    json,
    get optional() {
      const outcome = standard.validate(undefined);
      if ('then' in outcome) outcome.catch(() => {});
      return !('then' in outcome) && !outcome.issues;
    },
    parse: (value) =>
      isLarge(value)
        ? findEarly(value).then((issues) => (issues.length > 0 ? { issues } : standard.validate(value)))
        : standard.validate(value),
  };
}
