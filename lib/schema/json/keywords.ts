import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../support/json.js';
import type { JsonSchema } from '../schema.types.js';
import { resolve } from './walk.js';

const TYPING_KEYWORDS = ['type', 'enum', 'const', '$ref', 'anyOf', 'oneOf', 'allOf'];
const ANNOTATIONS = ['title', 'description', 'deprecated', 'default', 'examples'];

/** The type of value that each keyword applies to. */
const SUBJECTS = new Map(
  Object.entries({
    string: 'minLength maxLength pattern format contentEncoding',
    number: 'minimum maximum exclusiveMinimum exclusiveMaximum multipleOf',
    array: 'items minItems maxItems uniqueItems',
    object: 'properties required additionalProperties patternProperties minProperties maxProperties',
  }).flatMap(([type, keywords]) => keywords.split(' ').map((keyword) => [keyword, type] as const)),
);

/** Whether a schema says anything about the type of its value. */
export function isTyped(schema: unknown): boolean {
  return isObject(schema) && TYPING_KEYWORDS.some((keyword) => schema[keyword] !== undefined);
}

/** Takes a missing type from a keyword such as `minLength`, drops those of other types, and gives an array `items`. */
export function fitKeywordsToType(given: JsonSchema): JsonSchema {
  const limits = Object.keys(given).filter((keyword) => SUBJECTS.has(keyword));
  if (limits.length === 0 && given.type !== 'array') return given;
  const schema = { ...given };
  if (limits[0] && !isTyped(schema)) schema.type = SUBJECTS.get(limits[0]);
  const types = [schema.type].flat().map(broadType);
  for (const keyword of limits) if (!types.includes(SUBJECTS.get(keyword))) delete schema[keyword];
  if (types.includes('array')) schema.items ??= {};
  return schema;
}

/** Lays the keywords of validation rules over those of a description. The rules win, since they are enforced. */
export function withRules(described: JsonSchema, rules: JsonSchema): JsonSchema {
  if (Object.keys(rules).length === 0) return described;
  const type = described.$ref ? 'object' : [described.type].flat()[0];
  if (rules.type === undefined && !rules.enum) return fitKeywordsToType({ ...described, ...rules });
  if (broadType(type) !== broadType(rules.type))
    return fitKeywordsToType({ ...annotationsOf(described), ...rules });
  return fitKeywordsToType({ ...described, ...rules, ...(type === 'integer' && { type }) });
}

/** A schema that takes `null` too. */
export function orNull(schema: JsonSchema): JsonSchema {
  if (!isTyped(schema)) return schema;
  const { type, enum: values, anyOf } = schema;
  if (Array.isArray(anyOf) && type === undefined) {
    const takesNull = anyOf.some((branch: JsonSchema) => [branch.type].flat().includes('null'));
    return takesNull ? schema : { ...schema, anyOf: [...(anyOf as unknown[]), { type: 'null' }] };
  }
  if (schema.$ref || schema.allOf || anyOf || 'const' in schema) {
    const value = Object.entries(schema).filter(([keyword]) => !ANNOTATIONS.includes(keyword));
    return { anyOf: [Object.fromEntries(value), { type: 'null' }], ...annotationsOf(schema) };
  }
  const types = [...new Set([type, 'null'].flat())];
  return {
    ...schema,
    ...(type !== undefined && types.length > 1 && { type: types }),
    ...(Array.isArray(values) && { enum: [...new Set([...(values as unknown[]), null])] }),
  };
}

/** The keywords of a schema that describe a value and refuse none. */
export function annotationsOf(schema: JsonSchema): JsonSchema {
  return Object.fromEntries(Object.entries(schema).filter(([keyword]) => ANNOTATIONS.includes(keyword)));
}

/**
 * Subtypes are listed as one object with the fields of them all, since a union cannot be stripped of unknown ones.
 * `either` gives the schema of a field on which two of them differ.
 */
export function mergeObjects(
  objects: JsonSchema[],
  more: JsonSchema = {},
  either: (...forms: unknown[]) => JsonSchema = () => ({}),
): JsonSchema {
  if (objects.some(({ $ref }) => $ref)) return { type: 'object' };
  const properties: JsonSchema = {};
  for (const [name, form] of objects.flatMap((object) => Object.entries(object.properties ?? {}))) {
    const differs = name in properties && !isDeepStrictEqual(properties[name], form);
    properties[name] = differs ? either(properties[name], form) : form;
  }
  return { type: 'object', properties: { ...properties, ...more } };
}

/** The paths of the fields that a document gives no type. An array with unknown items is one of them. */
export function untypedPaths(root: JsonSchema): string[] {
  const paths = new Set<string>();
  const followed = new Set<unknown>(['#']);
  function visit(node: unknown, path: string): void {
    if (!isObject(node)) return;
    if (!isTyped(node)) paths.add(path);
    if (typeof node.$ref === 'string' && !followed.has(node.$ref)) {
      followed.add(node.$ref);
      visit(resolve(node.$ref, root), path);
    }
    const entries = Object.values(node.patternProperties ?? {}) as unknown[];
    for (const part of [node.items, node.anyOf, node.allOf, entries].flat()) visit(part, path);
    for (const [name, field] of Object.entries(node.properties ?? {}))
      visit(field, path ? `${path}.${name}` : name);
  }
  visit(root, '');
  return [...paths];
}

function broadType(type: unknown): unknown {
  return type === 'integer' ? 'number' : type;
}
