import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../support/json.js';
import { forEachSchema } from './json-schema-tree.js';
import type { JsonSchema } from './schema.types.js';

/** One field of an object. Its `$ref`s point into the `$defs` of a `Definitions`. */
export interface ListedField {
  readonly json: JsonSchema;
  readonly required: boolean;
}

/** The `$defs` of a schema that is put together from the fields of several others. */
export class Definitions {
  private readonly all: Record<string, unknown> = {};

  /** Takes over what a document refers to, and returns the rest of it. `name` is for a document that refers to itself. */
  adopt(document: JsonSchema, name: string): JsonSchema {
    const text = JSON.stringify(document);
    const { $defs = {}, $schema: _dialect, $id: _id, ...copy } = JSON.parse(text) as JsonSchema;
    if (!text.includes('"$ref"')) return copy;
    const own = $defs as Record<string, unknown>;
    const references: JsonSchema[] = [];
    forEachSchema(
      [copy, Object.values(own)],
      (node) => typeof node.$ref === 'string' && references.push(node),
    );

    const isIntoRoot = ({ $ref }: JsonSchema): boolean => /^#(?!\/\$defs\/)/.test($ref as string);
    const rootName = this.freeName(name, undefined, own);
    const renamed = new Map(Object.keys(own).map((key) => [key, this.freeName(key, own[key], own)]));
    if (references.some(isIntoRoot)) this.all[rootName] = copy;
    for (const [key, free] of renamed) this.all[free] = own[key];
    for (const node of references) {
      node.$ref = isIntoRoot(node)
        ? `#/$defs/${rootName}${(node.$ref as string).slice(1)}`
        : (node.$ref as string).replace(/(?<=^#\/\$defs\/)[^/]+/, (key) => renamed.get(key) ?? key);
    }
    return copy;
  }

  addTo(schema: JsonSchema): JsonSchema {
    return Object.keys(this.all).length > 0 ? { ...schema, $defs: this.all } : schema;
  }

  private freeName(wanted: string, content: unknown, siblings: object): string {
    const isTaken = (name: string): boolean =>
      (name in this.all && !isDeepStrictEqual(this.all[name], content)) ||
      (name in siblings && (name !== wanted || content === undefined));
    let name = wanted;
    for (let count = 2; isTaken(name); count++) name = `${wanted}${count}`;
    return name;
  }
}

/** The fields of a plain object schema. `undefined` for anything else, such as an array or a union. */
export function fieldsIn(json: JsonSchema): Map<string, ListedField> | undefined {
  if (!isObjectSchema(json) || !isObject(json.properties) || json.anyOf || json.oneOf || json.allOf)
    return undefined;
  const required = Array.isArray(json.required) ? json.required : [];
  return new Map(
    Object.entries(json.properties).map(([name, field]) => [
      name,
      { json: isObject(field) ? field : {}, required: required.includes(name) },
    ]),
  );
}

/** It may allow `null` too. */
export function isObjectSchema({ type }: JsonSchema): boolean {
  return (
    [type]
      .flat()
      .filter((one) => one !== 'null')
      .join() === 'object'
  );
}

export function objectWith(fields: ReadonlyMap<string, ListedField>): JsonSchema {
  const required = [...fields].flatMap(([name, field]) => (field.required ? [name] : []));
  return {
    type: 'object',
    properties: Object.fromEntries([...fields].map(([name, { json }]) => [name, json])),
    ...(required.length > 0 && { required }),
  };
}
