import { moveRefs } from '../../schema/json/refs.js';
import { branchesOf } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject, toJson } from '../../support/json.js';

const NOT_AT_THE_TOP = ['$schema', '$ref', 'anyOf', 'oneOf', 'allOf', 'not', 'enum'];

const INTO_BRANCH = /^#\/(anyOf|oneOf|allOf)\//;

/** A reference into a branch at the top would dangle once the branches are merged. */
function withBranchesInDefs(given: JsonSchema): JsonSchema {
  if (!JSON.stringify(given).includes('"$ref"')) return given;
  const schema = toJson(given) as JsonSchema;
  const branches: JsonSchema = {};
  moveRefs(schema, (reference) => {
    const [, keyword] = INTO_BRANCH.exec(reference) ?? [];
    if (!keyword) return reference;
    branches[keyword] = schema[keyword];
    return reference.replace('#', '#/$defs/branches');
  });
  return Object.keys(branches).length > 0
    ? { ...schema, $defs: { ...(schema.$defs as object), branches } }
    : schema;
}

/**
 * An input schema as model APIs accept it: a plain object with properties. A union at the top becomes one
 * object with the fields of every branch. The call still checks against the real schema.
 */
export function flatSchema(given: JsonSchema): JsonSchema {
  const schema = withBranchesInDefs(given);
  const branches = branchesOf(schema, schema);
  const fields = new Map<string, Map<string, unknown>>();
  for (const { properties } of branches) {
    for (const [name, field] of Object.entries(isObject(properties) ? properties : {})) {
      fields.set(name, (fields.get(name) ?? new Map<string, unknown>()).set(JSON.stringify(field), field));
    }
  }
  const properties = [...fields].map(([name, forms]) => [
    name,
    forms.size > 1 ? { anyOf: [...forms.values()] } : [...forms.values()][0],
  ]);

  const requires = (node: JsonSchema, name: string): boolean =>
    Array.isArray(node.required) && node.required.includes(name);
  const required = [...fields.keys()].filter(
    (name) =>
      requires(schema, name) || branches[schema.allOf ? 'some' : 'every']((branch) => requires(branch, name)),
  );
  return {
    ...Object.fromEntries(Object.entries(schema).filter(([keyword]) => !NOT_AT_THE_TOP.includes(keyword))),
    type: 'object',
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
  };
}
