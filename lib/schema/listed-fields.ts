import { isObject } from '../support/json.js';
import { branchesOf } from './json-schema-tree.js';
import type { JsonSchema } from './schema.types.js';

/**
 * Copies a value without the fields that its schema does not list, at any depth. An object whose schema lists no
 * fields stays whole, and so does one whose schema says itself what other fields may be, or that there may be none.
 */
export function onlyListedFields(value: unknown, root: JsonSchema, schemas: unknown[] = [root]): unknown {
  const isPlain = isObject(value) && !('toJSON' in value && typeof value.toJSON === 'function');
  if (!isPlain && !Array.isArray(value)) return value;
  const branches = schemas.flatMap((schema) => branchesOf(schema, root));
  const each = (pick: (branch: JsonSchema) => unknown): unknown[] => branches.map(pick).filter(isObject);
  if (Array.isArray(value)) {
    const items = each((branch) => branch.items);
    return items.length === 0 ? value : value.map((item) => onlyListedFields(item, root, items));
  }

  const lists = each((branch) => branch.properties) as JsonSchema[];
  const others = each((branch) => branch.additionalProperties);
  const decidesItself = branches.some(
    (branch) => 'additionalProperties' in branch || branch.patternProperties,
  );
  const keepsOthers = decidesItself || (lists.length === 0 && schemas[0] !== root);
  return Object.fromEntries(
    Object.entries(value as object).flatMap(([key, item]) => {
      const own = lists.flatMap((list) => (Object.hasOwn(list, key) ? [list[key]] : []));
      if (own.length === 0 && !keepsOthers) return [];
      return [[key, onlyListedFields(item, root, own.length > 0 ? own : others)]];
    }),
  );
}
