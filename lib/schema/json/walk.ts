import { attempt } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import type { JsonSchema } from '../schema.types.js';

/** Keywords, written as one text. */
export const keywordSet = (text: string): Set<string> => new Set(text.split(' '));

/** The keywords that hold one schema, a list of them, or a map of them. */
export const HOLDS_ONE = keywordSet(
  'items additionalItems contains additionalProperties propertyNames not if then else unevaluatedItems unevaluatedProperties',
);
export const HOLDS_LIST = keywordSet('allOf anyOf oneOf prefixItems');
export const HOLDS_MAP = keywordSet('properties patternProperties dependentSchemas $defs definitions');

/** The keywords that hold data, in which nothing is a schema. */
export const HOLDS_DATA = new Set(['const', 'enum', 'default', 'examples']);

/** Where a walk has come to. `steps` lead there from `parent`, as in `['properties', 'name']`. */
export interface Position {
  readonly schema: JsonSchema;
  readonly parent?: Position;
  readonly steps: readonly string[];
  readonly depth: number;
}

/**
 * Where to look for schemas. `'standard'` is under the keywords that are known to hold them. `'anywhere'` is under
 * every keyword that is not known to hold data, such as OpenAPI's `components`, since a `$ref` may point there.
 */
type Reach = 'standard' | 'anywhere';

/** Visits a schema, or a list of them, and every schema inside. `visit` may change a schema before it is entered. */
export function forEachSchema(
  root: unknown,
  visit: (schema: JsonSchema, position: Position) => unknown,
  reach: Reach = 'anywhere',
  maxDepth = Infinity,
): void {
  function enter(position: Position): void {
    visit(position.schema, position);
    if (position.depth >= maxDepth) return;
    for (const [steps, schema] of subschemasOf(position.schema, reach))
      enter({ schema, parent: position, steps, depth: position.depth + 1 });
  }
  if (isObject(root)) enter({ schema: root, steps: [], depth: 0 });
  else if (Array.isArray(root)) for (const item of root) forEachSchema(item, visit, reach, maxDepth);
}

/** The schemas directly inside a schema. With the standard reach, their steps are those of a JSON pointer. */
export function subschemasOf(
  node: JsonSchema,
  reach: Reach = 'standard',
): [steps: string[], schema: JsonSchema][] {
  const found: [string[], JsonSchema][] = [];
  const add = (held: unknown, steps: string[]): void => {
    if (isObject(held)) found.push([steps, held]);
    else if (Array.isArray(held) && reach === 'anywhere') for (const item of held) add(item, steps);
  };
  for (const keyword of Object.keys(node)) {
    const held = node[keyword];
    if (typeof held !== 'object' || HOLDS_DATA.has(keyword)) continue;
    if (HOLDS_MAP.has(keyword) && isObject(held))
      for (const key of Object.keys(held)) add(held[key], [keyword, key]);
    else if (Array.isArray(held) && (HOLDS_LIST.has(keyword) || keyword === 'items'))
      held.forEach((item, index) => add(item, [keyword, String(index)]));
    else if (reach === 'anywhere' || HOLDS_ONE.has(keyword)) add(held, [keyword]);
  }
  return found;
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

/** The JSON types that a schema admits in any of its branches, or `undefined` when it admits all. */
export function typesOf(node: unknown, root: JsonSchema): Set<string> | undefined {
  const types = branchesOf(node, root).map(ownTypes);
  return types.includes(undefined) ? undefined : new Set(types.flat() as string[]);
}

/** The JSON type of a value. */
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

/** The keys that a JSON pointer passes through. */
export function pointerSteps(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Decodes a URI fragment. Generators often leave a `%` in a name unescaped, and such a fragment stays as it is. */
export function decoded(fragment: string): string {
  return attempt(() => decodeURIComponent(fragment)) ?? fragment;
}

/** `'draft'` is any of the drafts before 2019-09. */
export type Dialect = 'draft' | '2019-09' | '2020-12';

/** A document that names no known dialect has MCP's default, 2020-12. */
export function dialectOf({ $schema }: JsonSchema): Dialect {
  const named = String($schema);
  return /draft-0\d/.test(named) ? 'draft' : named.includes('2019-09') ? '2019-09' : '2020-12';
}
