import { isDeepStrictEqual } from 'node:util';
import { isObject, toJson, withoutUndefined } from '../../support/json.js';
import type { JsonSchema } from '../schema.types.js';
import { forEachSchema } from './walk.js';

/** Changes each `$ref` in a document, or a list of them, in place. For a document that moves, or whose parts do. */
export function moveRefs(document: unknown, move: (reference: string) => string): void {
  forEachSchema(document, (node) => {
    if (typeof node.$ref === 'string') node.$ref = move(node.$ref);
  });
}

/** A copy of a document to put at `pointer` in another, with its local `$ref`s moved along. */
export function nestedAt(pointer: string, json: JsonSchema): JsonSchema {
  const { $schema: _dialect, $id: _id, ...copy } = toJson(json) as JsonSchema;
  moveRefs(copy, (reference) => reference.replace(/^#(?=\/|$)/, () => `#${pointer}`));
  return copy;
}

/** Nests whole documents as the properties of a new one. */
export function objectOf(
  fields: readonly { name: string; json: JsonSchema; optional?: boolean }[],
): JsonSchema {
  return objectWith(
    fields.map(({ name, json, optional }) => [
      name,
      { json: nestedAt(`/properties/${name}`, json), required: !optional },
    ]),
  );
}

/** One field of an object. Its `$ref`s point into the `$defs` of a `Definitions`. */
export interface ListedField {
  readonly json: JsonSchema;
  readonly required: boolean;
}

/** The `$defs` of a schema that is put together from the fields of several others. */
export class Definitions {
  private readonly all: Record<string, unknown> = {};

  /** Takes over a document's `$defs`, and returns the rest. If it refers to itself, it is defined too, as `name`. */
  adopt(document: JsonSchema, name: string): JsonSchema {
    const text = JSON.stringify(document);
    const { $defs = {}, $schema: _dialect, $id: _id, ...copy } = JSON.parse(text) as JsonSchema;
    if (!text.includes('"$ref"')) return copy;
    const own = $defs as Record<string, unknown>;
    const rootName = this.freeName(name, undefined, own);
    const renamed = new Map(Object.keys(own).map((key) => [key, this.freeName(key, own[key], own)]));
    moveRefs([copy, Object.values(own)], (reference) => {
      if (!/^#(?!\/\$defs\/)/.test(reference))
        return reference.replace(/(?<=^#\/\$defs\/)[^/]+/, (key) => renamed.get(key) ?? key);
      this.all[rootName] = copy;
      return `#/$defs/${rootName}${reference.slice(1)}`;
    });
    for (const [key, free] of renamed) this.all[free] = own[key];
    return copy;
  }

  /** `undefined` while there are none. */
  get $defs(): JsonSchema | undefined {
    return Object.keys(this.all).length > 0 ? this.all : undefined;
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

/** Whether a schema's only type, besides `null`, is `object`. */
export function isObjectSchema({ type }: JsonSchema): boolean {
  const types = [type].flat().filter((one) => one !== 'null');
  return types.join() === 'object';
}

/** An object schema of fields, by name, whose `$ref`s are already right for it. */
export function objectWith(fields: Iterable<[string, ListedField]>): JsonSchema {
  const required = [...fields].flatMap(([name, field]) => (field.required ? [name] : []));
  return {
    type: 'object',
    properties: Object.fromEntries([...fields].map(([name, { json }]) => [name, json])),
    ...(required.length > 0 && { required }),
  };
}

/** Widens a listed output schema by another form of result, since clients check that against it too. */
export function orElse(output: JsonSchema, other: JsonSchema): JsonSchema {
  const { $schema, type } = output;
  return withoutUndefined({
    $schema,
    type: type === 'object' ? type : undefined,
    anyOf: [nestedAt('/anyOf/0', output), other],
  });
}
