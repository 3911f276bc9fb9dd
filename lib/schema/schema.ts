import { isObject } from '../support/json.js';
import { ignore } from '../support/waiting.js';
import { coerce, coerceFully, readValue } from './coerce.js';
import { dtoSchema } from './dto/dto.schema.js';
import { isLarge } from './issues.js';
import { jsonSchema } from './json/json.schema.js';
import { outputCheckers, portableSchema } from './json/profiles.js';
import { objectOf } from './json/refs.js';
import { typesOf } from './json/walk.js';
import { earlyRefusal } from './large-values.js';
import { misplacedNullIn, parseWithoutNulls, rulesOutNull, withoutUnlistedNulls } from './refused-nulls.js';
import type {
  Direction,
  DtoClass,
  JsonSchema,
  Parsed,
  Schema,
  SchemaIssue,
  StandardSchema,
} from './schema.types.js';
import { encodingSchema, isZod4, zodSchema, zodSchemaIn } from './zod/zod.schema.js';

type JsonConverters = Record<Direction, (options: { target: string }) => JsonSchema>;

/** Remote tools' schemas by their listing, which is all that a copy of such a tool has. It must keep the limits. */
export const remoteSchemas = { input: new WeakMap<object, Schema>(), output: new WeakMap<object, Schema>() };

/** The schema of a tool's whole input, which MCP wants to be an object. */
export function inputSchemaOf(source: unknown): Schema {
  const remote = remoteSchemas.input.get(source as object);
  if (remote) return remote;
  const schema = valueSchemaOf(source);
  return { ...schema, json: listedInput(schema.json) };
}

/** An input schema as MCP lists it, with `type: 'object'`. Throws if it takes no object. */
export function listedInput(json: JsonSchema): JsonSchema {
  const types = typesOf(json, json);
  if (types && !types.has('object')) {
    throw new Error(
      "it must describe an object. Wrap it, as in z.object({ value: schema }), or use @ToolParam('name', schema).",
    );
  }
  return { ...json, type: 'object' };
}

/** An output schema as it is listed: with `type: 'object'` exactly if it takes nothing else. */
export function listedOutput(json: JsonSchema): JsonSchema {
  if (json.nullable === true && json.type === 'object') return { ...json, type: ['object', 'null'] };
  const types = typesOf(json, json);
  return types?.size === 1 && types.has('object') ? { ...json, type: 'object' } : json;
}

/** The schema of an incoming value. It reads what models send: `"3"` for 3, and `null` for a field left out. */
export function valueSchemaOf(source: unknown): Schema {
  const schema = convert(source, 'input');
  const enforced = schema.enforced ?? schema.json;
  /** By parsed value, the input that it was made from, if nulls had to be removed from that. */
  const withoutNulls = new WeakMap<object, unknown>();

  async function parseAgain(refused: unknown, refusal: Parsed): Promise<Parsed> {
    const { given, parsed } = await parseWithoutNulls(refused, refusal, schema);
    if (schema.plain && !parsed.issues && isObject(parsed.value)) withoutNulls.set(parsed.value, given);
    return parsed;
  }

  return {
    ...schema,
    read: (value) => coerceFully(value, enforced),
    plain:
      schema.plain &&
      ((value, parsed) =>
        withoutNulls.get(parsed as object) ?? withoutUnlistedNulls(coerce(value, enforced), schema.json)),
    parse: (given) => {
      const { value: read, mayHoldNull } = readValue(given, enforced);
      if (!mayHoldNull) return schema.parse(read);
      // Removed first, since a validator may take such a null, and make 0 of it or pass it on to erase a stored value.
      const value = withoutUnlistedNulls(read, schema.json);
      const settle = (parsed: Parsed): Parsed | Promise<Parsed> => {
        if (parsed.issues) return parseAgain(value, parsed);
        // A DTO's listing says more than its rules do, and Ajv has checked by the listing already.
        const issue = schema.enforced || schema.isExact ? undefined : misplacedNullIn(value, schema.json);
        return issue ? { issues: [issue] } : parsed;
      };
      const outcome = schema.parse(value);
      return 'then' in outcome ? outcome.then(settle) : settle(outcome);
    },
  };
}

/** The schema of a tool's result. */
export function outputSchemaOf(source: unknown): Schema {
  const remote = remoteSchemas.output.get(source as object);
  if (remote) return remote;
  // A copy of a tool has only the listing, which may be stricter than the library that wrote it.
  if (outputCheckers.get(source as object) === 'library') {
    const json = source as JsonSchema;
    return { json, parse: jsonSchema(portableSchema(json, false), 'output').parse };
  }
  const schema = convert(source, 'output');
  const json = listedOutput(schema.json);
  outputCheckers.set(json, schema.isExact ? 'ajv' : 'library');
  return { ...schema, json };
}

function isStandardSchema(source: unknown): source is StandardSchema {
  return (isObject(source) || typeof source === 'function') && '~standard' in source;
}

/** Any `ToolSchema` as a `Schema`, which parses a value just as it is given: with no coercion, and with its nulls. */
export function convert(source: unknown, direction: Direction): Schema {
  if (isZod4(source)) return zodSchema(source, direction);
  const ofDto = zodSchemaIn(source);
  if (isZod4(ofDto) && direction === 'output' && (source as { codec?: boolean }).codec)
    return encodingSchema(ofDto);
  if (ofDto) return Object.assign(convert(ofDto, direction), { plain: (value: unknown) => value });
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
      if ('then' in outcome) outcome.catch(ignore);
      return !('then' in outcome) && !outcome.issues;
    },
    parse: (value) =>
      isLarge(value)
        ? findEarly(value).then((issues) => (issues.length > 0 ? { issues } : standard.validate(value)))
        : standard.validate(value),
  };
}

/** One field of `fieldsSchema`. */
export interface Field {
  readonly name: string;
  readonly schema: Schema;
  /** The field may be left out even if its schema requires a value, as for a parameter with a default. */
  readonly optional?: boolean;
}

/** Builds an object schema from the schemas of its fields, which may mix Zod, DTOs and JSON Schema. */
export function fieldsSchema(fields: readonly Field[]): Schema {
  const listed = fields.map(({ name, schema, optional }) => ({
    name,
    json: schema.json,
    optional: optional || schema.optional,
  }));
  return {
    json: objectOf(listed),
    untyped: fields.flatMap(({ name, schema }) =>
      (schema.untyped ?? []).map((path) => (path ? `${name}.${path}` : name)),
    ),
    read: (given) => {
      let read = given as Record<string, unknown>;
      for (const { name, schema } of isObject(given) ? fields : []) {
        const value = schema.read && Object.hasOwn(read, name) ? schema.read(read[name]) : read[name];
        if (!Object.is(value, read[name])) read = { ...read, [name]: value };
      }
      return read;
    },
    parse: async (given) => {
      if (!isObject(given)) return { issues: [{ message: 'expected an object' }] };
      const value: Record<string, unknown> = {};
      const issues: SchemaIssue[] = [];
      for (const { name, schema, optional } of fields) {
        const sent = Object.hasOwn(given, name) ? given[name] : undefined;
        const isLeftOut = sent === null && (optional || schema.optional) && rulesOutNull(schema.json);
        const item = isLeftOut ? undefined : sent;
        if (item === undefined && !schema.optional) {
          if (!optional) issues.push({ path: [name], message: 'is required' });
          continue;
        }
        let parsed = await schema.parse(item);
        // A null that is refused counts as left out.
        if (parsed.issues && item === null) {
          if (schema.optional) parsed = await schema.parse(undefined);
          else if (optional) continue;
        }
        if (!parsed.issues) value[name] = parsed.value;
        for (const { message, path = [] } of parsed.issues ?? [])
          issues.push({ message, path: [name, ...path] });
      }
      return issues.length > 0 ? { issues } : { value };
    },
  };
}
