import { isForeignPattern } from '../../schema/json/patterns.js';
import { leanSchema, modernizeKeywords, unusableKeywords } from '../../schema/json/profiles.js';
import { type ListedField, moveRefs, objectWith } from '../../schema/json/refs.js';
import type { Rewrite } from '../../schema/json/rewrite.js';
import { branchesOf, keywordSet, subschemasOf } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { cached } from '../../support/collections.js';
import { isObject, nestsDeeperThan, toJson } from '../../support/json.js';
import { digest } from '../../support/text.js';

const NOT_AT_THE_TOP = ['$schema', '$ref', 'anyOf', 'oneOf', 'allOf', 'not', 'enum'];

const INTO_BRANCH = /^#\/(anyOf|oneOf|allOf)\//;

/** The property names that Anthropic takes. Its rule is the strictest of the model APIs. */
const SAFE_KEY = /^[\w.-]{1,64}$/;

/** The most that `limits.maxDepth` may be, so the call refuses a deeper value anyway. */
const MAX_VALUE_DEPTH = 1000;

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

/** Other names for the properties of one schema that a model API would refuse, such as `$top` or `ids[]`. */
class KeyAliases {
  private readonly aliases = new Map<string, string>();
  private readonly keys = new Map<string, string>();

  constructor(schema: JsonSchema) {
    const taken = new Set<string>();
    const nodes = new Set([schema]);
    for (const node of nodes) {
      for (const key of Object.keys(propertiesOf(node))) taken.add(key);
      for (const [, child] of subschemasOf(node)) nodes.add(child);
    }
    for (const key of [...taken].filter((key) => !SAFE_KEY.test(key))) {
      const plain = key.replace(/[^\w.-]+/g, '_').replace(/^_+|_+$/g, '');
      const alias =
        SAFE_KEY.test(plain) && !taken.has(plain)
          ? plain
          : `${plain.slice(0, 55)}_${digest(key).slice(0, 8)}`;
      taken.add(alias);
      this.aliases.set(key, alias);
      this.keys.set(alias, key);
    }
  }

  /** Renames the properties of one node. Each keeps its real name as its title, since errors speak of that. */
  rename(node: JsonSchema): void {
    if (this.aliases.size === 0) return;
    const aliasOf = (key: string): string => this.aliases.get(key) ?? key;
    if (Array.isArray(node.required)) node.required = node.required.map(aliasOf);
    for (const [key, field] of Object.entries(propertiesOf(node))) {
      if (!this.aliases.has(key)) continue;
      if (isObject(field)) field.title = `Stands for ${key}`;
      delete node.propertyNames;
    }
    for (const keyword of ['properties', 'dependentSchemas', 'dependentRequired']) {
      if (!isObject(node[keyword])) continue;
      const entries = Object.entries(node[keyword]).map(([key, held]) => [
        aliasOf(key),
        Array.isArray(held) ? held.map(aliasOf) : held,
      ]);
      node[keyword] = Object.fromEntries(entries);
    }
  }

  /** A model's input with the real names. It follows the renamed schema, so the keys of free-form data stay. */
  restore(input: unknown, root: JsonSchema): unknown {
    if (this.keys.size === 0 || nestsDeeperThan(input, MAX_VALUE_DEPTH)) return input;
    const visit = (value: unknown, schemas: unknown[]): unknown => {
      if (typeof value !== 'object' || value === null) return value;
      const branches = [...new Set(schemas)].filter(isObject).flatMap((schema) => allBranches(schema, root));
      if (branches.length === 0) return value;
      const itemsAt = (index: number): unknown[] =>
        branches.map((node) => (node.prefixItems as unknown[] | undefined)?.[index] ?? node.items);
      if (Array.isArray(value)) return value.map((item, index) => visit(item, itemsAt(index)));
      const others = branches.flatMap((node) => [
        node.additionalProperties,
        ...Object.values(node.patternProperties ?? {}),
      ]);
      const entries = Object.entries(value).map(([key, member]) => {
        const declaring = branches.map(propertiesOf).filter((properties) => Object.hasOwn(properties, key));
        if (declaring.length === 0) return [key, visit(member, others)];
        const fields = declaring.map((properties) => properties[key]);
        return [this.keys.get(key) ?? key, visit(member, fields)];
      });
      return Object.fromEntries(entries);
    };
    return visit(input, [root]);
  }
}

function propertiesOf({ properties }: JsonSchema): JsonSchema {
  return isObject(properties) ? properties : {};
}

/** Like `branchesOf`, with the branches that apply only under a condition. */
function allBranches(schema: JsonSchema, root: JsonSchema): JsonSchema[] {
  const branches = [schema, ...branchesOf(schema, root)];
  const further = branches
    .flatMap((node) => [node.then, node.else, ...Object.values(node.dependentSchemas ?? {})])
    .filter(isObject);
  return [...new Set([...branches, ...further.flatMap((node) => branchesOf(node, root))])];
}
