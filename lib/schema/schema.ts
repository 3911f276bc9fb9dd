import { isObject } from '../support/json.js';
import { coerce } from './coerce.js';
import { dtoSchema } from './dto.schema.js';
import { typesOf } from './json-schema-tree.js';
import { jsonSchema } from './json.schema.js';
import type { Direction, DtoClass, JsonSchema, Schema, StandardSchema } from './schema.types.js';
import { isZod4, zodSchema, zodSchemaIn } from './zod.schema.js';

type JsonConverters = Record<Direction, (options: { target: string }) => JsonSchema>;

/** The schema of a tool's whole input, which MCP wants to be an object. */
export function inputSchemaOf(source: unknown): Schema {
  const schema = valueSchemaOf(source);
  const types = typesOf(schema.json, schema.json);
  if (types && !types.has('object')) {
    throw new Error(
      "it must describe an object. Wrap it, as in z.object({ value: schema }), or use @ToolParam('name', schema).",
    );
  }
  return { ...schema, json: { ...schema.json, type: 'object' } };
}

/** The schema of one incoming value. It reads what models commonly send as text, such as `"3"` for 3. */
export function valueSchemaOf(source: unknown): Schema {
  const schema = convert(source, 'input');
  const read = (value: unknown): unknown => coerce(value, schema.json);
  return { ...schema, plain: schema.plain && read, parse: (value) => schema.parse(read(value)) };
}

export function outputSchemaOf(source: unknown): Schema {
  const schema = convert(source, 'output');
  const types = typesOf(schema.json, schema.json);
  return types?.size === 1 && types.has('object')
    ? { ...schema, json: { ...schema.json, type: 'object' } }
    : schema;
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
  return {
    json: standard.jsonSchema[direction]({ target: 'draft-2020-12' }),
    get optional() {
      const outcome = standard.validate(undefined);
      if ('then' in outcome) outcome.catch(() => {});
      return !('then' in outcome) && !outcome.issues;
    },
    parse: (value) => standard.validate(value),
  };
}
