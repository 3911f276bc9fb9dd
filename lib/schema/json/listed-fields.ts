import { isObject } from '../../support/json.js';
import type { JsonSchema } from '../schema.types.js';
import { branchesOf } from './walk.js';

/**
 * Copies a value without the fields that its schema does not list, at any depth. An object whose schema lists no
 * fields stays whole, and so does one whose schema says itself what other fields may be, or that there may be none.
 */
export function onlyListedFields(value: unknown, root: JsonSchema, schemas: unknown[] = [root]): unknown {
  const isPlain = isObject(value) && !('toJSON' in value && typeof value.toJSON === 'function');
  if (schemas.length === 0 || (!isPlain && !Array.isArray(value))) return value;
  const branches = schemas.flatMap((schema) => branchesOf(schema, root));
  const each = (pick: (branch: JsonSchema) => unknown): unknown[] => branches.map(pick).filter(isObject);
  if (Array.isArray(value)) {
    const itemsAt = (index: number): unknown[] =>
      each(({ prefixItems, items }) => [prefixItems, items].find(Array.isArray)?.[index] ?? items);
    return value.map((item, index) => onlyListedFields(item, root, itemsAt(index)));
  }

  const lists = each((branch) => branch.properties) as JsonSchema[];
  const others = each((branch) => branch.additionalProperties);
  const patterns = each((branch) => branch.patternProperties).flatMap((map) => Object.entries(map as object));
  const keepsOthers =
    branches.some((branch) => branch.additionalProperties) ||
    // They are kept for the schema to refuse.
    (lists.length > 0 && branches.every((branch) => branch.additionalProperties === false)) ||
    (lists.length + patterns.length === 0 && schemas[0] !== root);
  return Object.fromEntries(
    Object.entries(value as object).flatMap(([key, item]) => {
      const own = [
        ...lists.flatMap((list) => (Object.hasOwn(list, key) ? [list[key]] : [])),
        ...patterns.flatMap(([pattern, schema]) =>
          new RegExp(pattern).test(key) ? [schema as unknown] : [],
        ),
      ];
      if (own.length === 0 && !keepsOthers) return [];
      return [[key, onlyListedFields(item, root, own.length > 0 ? own : others)]];
    }),
  );
}
