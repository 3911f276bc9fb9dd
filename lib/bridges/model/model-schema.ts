import { KeyAliases, propertiesOf } from '../../schema/json/key-aliases.js';
import { isForeignPattern } from '../../schema/json/patterns.js';
import { leanSchema, modernizeKeywords, unusableKeywords } from '../../schema/json/profiles.js';
import { type ListedField, moveRefs, objectWith } from '../../schema/json/refs.js';
import type { Rewrite } from '../../schema/json/rewrite.js';
import { branchesOf, keywordSet } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { cached } from '../../support/collections.js';
import { toJson } from '../../support/json.js';

const NOT_AT_THE_TOP = ['$schema', '$ref', 'anyOf', 'oneOf', 'allOf', 'not', 'enum'];

const INTO_BRANCH = /^#\/(anyOf|oneOf|allOf)\//;

/** Lookarounds, named groups, back references and Unicode classes, which model APIs' regular expressions lack. */
const ADVANCED_SYNTAX = /\(\?[=!<]|\\[1-9kpP]/;
/** These keywords belong to one dialect each, and Anthropic takes only 2020-12. */
const OF_ONE_DIALECT = keywordSet(
  'dependencies $dynamicRef $dynamicAnchor $recursiveRef $recursiveAnchor id',
);

/** A tool's input schema as a model gets it, with the way from the model's input back to the tool's. */
interface ModelInput {
  readonly schema: JsonSchema;
  /** The arguments of the call, from what the model has written. */
  restore(input: unknown): unknown;
}

const known = new WeakMap<JsonSchema, ModelInput>();

/** An input schema that OpenAI, Anthropic and Gemini all take. It may be looser than the one that checks the call. */
export function modelInput(json: JsonSchema): ModelInput {
  return cached(known, json, () => {
    const flat = flatSchema(leanSchema(json));
    const aliases = new KeyAliases(flat);
    const schema = leanSchema(flat, (node, rewrite) => {
      fitModelApis(node, rewrite);
      aliases.rename(node);
    });
    schema.properties ??= {};
    return { schema, restore: (given) => aliases.restore(given, schema) };
  });
}

function fitModelApis(node: JsonSchema, rewrite: Rewrite): void {
  modernizeKeywords(node);
  const dropped = [...OF_ONE_DIALECT, ...unusableKeywords(node)];
  const { pattern, patternProperties, description, format } = node;
  if (typeof pattern === 'string' && !isPlain(pattern)) {
    dropped.push('pattern');
    // A format already tells the model what the pattern would.
    if (!format) node.description = [description, `Pattern: ${pattern}`].filter(Boolean).join(' ');
  }
  if (!Object.keys(patternProperties ?? {}).every(isPlain)) dropped.push('patternProperties');
  rewrite.drop(node, dropped);

  if (node.items === false) node.maxItems = (node.prefixItems as unknown[] | undefined)?.length ?? 0;
  if ([node.type].flat().includes('array') && typeof node.items !== 'object') node.items = {};
}

function isPlain(pattern: string): boolean {
  return !ADVANCED_SYNTAX.test(pattern.replaceAll('\\\\', '')) && !isForeignPattern(pattern);
}

/** Model APIs want a plain object at the top, so a union there becomes one object with the fields of every branch. */
function flatSchema(given: JsonSchema): JsonSchema {
  const schema = withBranchesInDefs(given);
  const branches = branchesOf(schema, schema);
  const fields = new Map<string, Map<string, unknown>>();
  for (const [name, field] of branches.flatMap((branch) => Object.entries(propertiesOf(branch))))
    cached(fields, name, () => new Map()).set(JSON.stringify(field), field);
  const requires = (node: JsonSchema, name: string): boolean =>
    Array.isArray(node.required) && node.required.includes(name);
  const isRequired = (name: string): boolean =>
    requires(schema, name) || branches[schema.allOf ? 'some' : 'every']((branch) => requires(branch, name));
  const merged = [...fields].map(([name, forms]): [string, ListedField] => {
    const json = forms.size > 1 ? { anyOf: [...forms.values()] } : ([...forms.values()][0] as JsonSchema);
    return [name, { json, required: isRequired(name) }];
  });
  const kept = Object.entries(schema).filter(([keyword]) => !NOT_AT_THE_TOP.includes(keyword));
  return { ...Object.fromEntries(kept), ...objectWith(merged) };
}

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
