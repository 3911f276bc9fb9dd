import { isObject } from '../support/json.js';
import type { JsonSchema } from './schema.types.js';
import { HOLDS_MAP } from './subschemas.js';

/** The keywords that hold data, in which nothing is a schema. */
export const HOLDS_DATA = new Set(['const', 'enum', 'default', 'examples']);

/** Visits a schema and every schema inside it. */
export function forEachSchema(node: unknown, visit: (schema: JsonSchema) => void): void {
  if (Array.isArray(node)) return node.forEach((item) => forEachSchema(item, visit));
  if (!isObject(node)) return;
  visit(node);
  for (const keyword of Object.keys(node)) {
    const child = node[keyword];
    if (typeof child !== 'object' || HOLDS_DATA.has(keyword)) continue;
    forEachSchema(HOLDS_MAP.has(keyword) && isObject(child) ? Object.values(child) : child, visit);
  }
}

/** `'draft'` is any of the drafts before 2019-09. */
export type Dialect = 'draft' | '2019-09' | '2020-12';

/** A document that names no known dialect has MCP's default. */
export function dialectOf({ $schema }: JsonSchema): Dialect {
  const named = String($schema);
  return /draft-0\d/.test(named) ? 'draft' : named.includes('2019-09') ? '2019-09' : '2020-12';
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
  return pointerSteps(decoded(reference)).reduce<unknown>(
    (node, step) => (node as JsonSchema | undefined)?.[step],
    root,
  );
}

/** Generators often leave a name unescaped, with its `%`. */
export function decoded(fragment: string): string {
  try {
    return decodeURIComponent(fragment);
  } catch {
    return fragment;
  }
}
