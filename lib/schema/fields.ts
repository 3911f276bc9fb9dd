import { isObject } from '../support/json.js';
import { objectOf } from './json/refs.js';
import type { Schema, SchemaIssue } from './schema.types.js';

export interface Field {
  readonly name: string;
  readonly schema: Schema;
  /** The field may be left out even if its schema requires a value, as for a parameter with a default. */
  readonly optional?: boolean;
}

/** Builds an object schema from the schemas of its fields, which may mix Zod, DTOs and JSON Schema. */
export function fieldsSchema(fields: readonly Field[]): Schema {
  return {
    json: objectOf(
      fields.map(({ name, schema, optional }) => ({
        name,
        json: schema.json,
        optional: optional || schema.optional,
      })),
    ),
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
        const item = Object.hasOwn(given, name) ? given[name] : undefined;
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
