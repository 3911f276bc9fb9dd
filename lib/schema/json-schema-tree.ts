import { isObject } from '../support/json.js';
import type { JsonSchema } from './schema.types.js';

const SCHEMA_MAPS = new Set(['properties', 'patternProperties', 'dependentSchemas', '$defs', 'definitions']);
const DATA_KEYWORDS = new Set(['const', 'enum', 'default', 'examples']);

/** Visits a schema and every schema inside it. */
export function forEachSchema(node: unknown, visit: (schema: JsonSchema) => void): void {
  if (Array.isArray(node)) return node.forEach((item) => forEachSchema(item, visit));
  if (!isObject(node)) return;
  visit(node);
  for (const keyword of Object.keys(node)) {
    const child = node[keyword];
    if (typeof child !== 'object' || DATA_KEYWORDS.has(keyword)) continue;
    forEachSchema(SCHEMA_MAPS.has(keyword) && isObject(child) ? Object.values(child) : child, visit);
  }
}

export function pointerSteps(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Flattens local `$ref`, `anyOf`, `oneOf` and `allOf` into the plain schemas that a value may match. */
export function branchesOf(node: unknown, root: JsonSchema, seen = new Set<unknown>()): JsonSchema[] {
  if (!isObject(node)) return node === false ? [] : [{}];
  if (seen.has(node)) return [];
  seen.add(node);
  const parts = [node.anyOf, node.oneOf, node.allOf].filter(Array.isArray).flat() as unknown[];
  if (typeof node.$ref === 'string') parts.push(resolve(node.$ref, root));
  if (parts.length === 0) return [node];
  const branches = parts.flatMap((part) => branchesOf(part, root, seen));
  return node.properties || node.items
    ? [node, ...branches]
    : branches.map((branch) => withType(branch, node.type));
}

/** The JSON types that one plain schema admits, or `undefined` when it admits all. */
export function ownTypes(schema: JsonSchema): string[] | undefined {
  if (schema.type !== undefined) return [schema.type].flat().map(String);
  return choicesOf(schema)?.map(typeOf) ?? (schema.properties ? ['object'] : undefined);
}

/** The only values that one plain schema admits, if it names them. */
export function choicesOf({ const: only, enum: values }: JsonSchema): unknown[] | undefined {
  if (only !== undefined) return [only];
  return Array.isArray(values) ? values : undefined;
}

export function typesOf(node: unknown, root: JsonSchema): Set<string> | undefined {
  const types = branchesOf(node, root).map(ownTypes);
  return types.includes(undefined) ? undefined : new Set(types.flat() as string[]);
}

export function typeOf(value: unknown): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

function withType(branch: JsonSchema, type: unknown): JsonSchema {
  return type === undefined || ownTypes(branch) ? branch : { ...branch, type };
}

/** The target of a `$ref` that points into its own document. */
export function resolve(reference: string, root: JsonSchema): unknown {
  if (reference !== '#' && !reference.startsWith('#/')) return undefined;
  return pointerSteps(reference).reduce<unknown>(
    (node, step) => (node as JsonSchema | undefined)?.[step],
    root,
  );
}
