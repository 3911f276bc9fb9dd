import { isObject, toJson } from '../support/json.js';
import { sizeOf } from '../support/size.js';
import { type Dialect, dialectOf, HOLDS_DATA } from './json-schema-tree.js';
import { isPortablePattern } from './patterns.js';
import { MAX_DEPTH, References } from './portable-refs.js';
import { isWellFormed } from './schema-survey.js';
import type { JsonSchema } from './schema.types.js';
import { dropNegations, HOLDS_LIST, HOLDS_MAP, HOLDS_ONE, subschemasOf } from './subschemas.js';

/** What has passed a result: Ajv by this very schema, the library that wrote the schema, or a remote server. */
export type Checker = 'ajv' | 'library' | 'remote';

const words = (text: string): string[] => text.split(' ');

/** A client keeps all tools' schemas in one table by these, and refuses a dialect that it does not know. */
const NAMING = words('$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $async');
/** Validators differ on these: 19.99 / 0.01 is not whole, and the others belong to one dialect each. */
const DISPUTED = words('multipleOf dependencies $dynamicRef $recursiveRef');
const FORMAT_BOUNDS = words('formatMinimum formatMaximum formatExclusiveMinimum formatExclusiveMaximum');
const AFTER_DRAFT_7 = words(
  'prefixItems minContains maxContains dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties',
);
const DATA = new Set([...HOLDS_DATA, 'dependentRequired']);
/** Rewriting a larger schema would hold the event loop, so it is listed as taking any result. */
const MAX_REMOTE_SIZE = 10_000;

const checkers = new WeakMap<JsonSchema, Checker>();

/** A schema that is not noted here counts as a remote's, of which the least is known. */
export function noteChecker(json: JsonSchema, checker: Checker): void {
  checkers.set(json, checker);
}

export function checkerOf(json: unknown): Checker | undefined {
  return checkers.get(json as JsonSchema);
}

/**
 * A copy of an output schema, in JSON Schema 2020-12, that any client can compile and that refuses no result which
 * its checker has passed. A client checks when the tool has run, and SDK v1 loses the whole list to one schema that
 * it cannot compile. With `alsoDraft7` that holds too for a client that reads it as draft-07, as SDK v1 does.
 */
export function portableSchema(json: JsonSchema, alsoDraft7: boolean): JsonSchema {
  const checker = checkerOf(json) ?? 'remote';
  if (checker === 'remote' && sizeOf(json, MAX_REMOTE_SIZE) > MAX_REMOTE_SIZE)
    return json.type === 'object' ? { type: 'object' } : {};
  const root = toJson(json) as JsonSchema;
  const rewrite = new Rewrite(checker, dialectOf(json), alsoDraft7);
  const references = new References(root);
  rewrite.visit(root, 0);
  if (references.write() && rewrite.isExact) return root;
  for (const node of rewrite.nodes) dropNegations(node);
  references.write();
  return root;
}

class Rewrite {
  readonly nodes: JsonSchema[] = [];
  /** Every client still gives the checker's verdict on each part. */
  isExact: boolean;

  constructor(
    private readonly checker: Checker,
    private readonly dialect: Dialect,
    private readonly alsoDraft7: boolean,
  ) {
    this.isExact = checker === 'ajv';
  }

  visit(node: JsonSchema, depth: number): void {
    this.nodes.push(node);
    if (depth > MAX_DEPTH) this.drop(node, Object.keys(node));
    for (const keyword of NAMING) delete node[keyword];
    this.modernize(node);
    const unusable = Object.keys(node).filter((keyword) => !isUsable(keyword, node[keyword]));
    if (unusable.includes('prefixItems')) unusable.push('items');
    if (unusable.includes('properties') || unusable.includes('patternProperties'))
      unusable.push('additionalProperties');
    this.drop(node, [...unusable, ...DISPUTED]);
    this.loosenText(node);
    this.loosenFields(node);
    if (this.alsoDraft7) this.fitDraft7(node);
    for (const [, child] of subschemasOf(node)) this.visit(child, depth + 1);
  }

  private modernize(node: JsonSchema): void {
    // In the drafts, what stands beside a `$ref` does not count.
    if (this.dialect === 'draft' && this.checker === 'remote' && node.$ref && this.nodes.length > 1)
      this.drop(node, Object.keys(node).filter(isAssertion));
    if (this.dialect === 'draft') this.drop(node, AFTER_DRAFT_7);
    else if (this.dialect === '2019-09') this.drop(node, ['prefixItems', 'unevaluatedItems']);
    // Our own check has read such a schema as draft-07, whatever it says.
    if (Array.isArray(node.items)) this.isExact = false;
    modernizeKeywords(node);
  }

  private loosenText(node: JsonSchema): void {
    if ('pattern' in node && !this.keeps(node.pattern as string)) this.drop(node, ['pattern']);
    if (this.checker === 'ajv') return;
    // The specification makes a format a note, but the SDKs enforce their own idea of each.
    if (node.format) node['x-format'] = node.format;
    this.drop(node, ['format', ...FORMAT_BOUNDS]);
    // JavaScript counts an emoji as two characters, and JSON Schema as one.
    if (typeof node.minLength === 'number') node.minLength = Math.ceil(node.minLength / 2);
  }

  private loosenFields(node: JsonSchema): void {
    const { properties = {}, patternProperties = {} } = node as Record<string, JsonSchema | undefined>;
    if (!Object.keys(patternProperties).every((pattern) => this.keeps(pattern)))
      this.drop(node, ['patternProperties', 'additionalProperties']);
    for (const name of Object.keys(properties)) {
      // The SDKs find a missing `constructor` or `toString` on the prototype, and check that.
      if (!(name in Object.prototype)) continue;
      node.patternProperties = { ...(node.patternProperties as object), [`^${name}$`]: properties[name] };
      delete properties[name];
    }
  }

  private fitDraft7(node: JsonSchema): void {
    if (AFTER_DRAFT_7.some((keyword) => keyword in node)) this.isExact = false;
    if (node.minContains === 0) this.drop(node, ['contains', 'minContains', 'maxContains']);
    if (!Array.isArray(node.prefixItems)) return;
    // Draft-07 applies `items` to every item, not only to those after the prefix.
    if (node.items === false) node.maxItems ??= node.prefixItems.length;
    delete node.items;
  }

  private keeps(pattern: string): boolean {
    return this.checker !== 'remote' && isPortablePattern(pattern, this.checker === 'ajv');
  }

  private drop(node: JsonSchema, keywords: readonly string[]): void {
    for (const keyword of keywords) {
      if (!(keyword in node)) continue;
      delete node[keyword];
      this.isExact = false;
    }
  }
}

/** Writes the drafts' tuples and OpenAPI's `nullable` as JSON Schema 2020-12 does. */
export function modernizeKeywords(node: JsonSchema): void {
  if (Array.isArray(node.items)) {
    node.prefixItems = node.items;
    if ('additionalItems' in node) node.items = node.additionalItems;
    else delete node.items;
  }
  delete node.additionalItems;
  if (node.nullable === true && node.type) node.type = [...new Set([node.type, 'null'].flat())];
  delete node.nullable;
}

function isAssertion(keyword: string): boolean {
  return !['$ref', '$defs', 'definitions', 'title', 'description', 'default', 'examples'].includes(keyword);
}

/** Whether a keyword has a value that JSON Schema 2020-12 allows. */
export function isUsable(keyword: string, value: unknown): boolean {
  const isSchema = (member: unknown): boolean => isObject(member) || typeof member === 'boolean';
  if (HOLDS_ONE.has(keyword)) return isSchema(value);
  if (HOLDS_LIST.has(keyword)) return Array.isArray(value) && value.length > 0 && value.every(isSchema);
  if (HOLDS_MAP.has(keyword)) return isObject(value) && Object.values(value).every(isSchema);
  if (keyword === '$ref' || keyword === 'pattern') return typeof value === 'string';
  if (!isWellFormed(keyword, value)) return false;
  // Ajv looks for names inside keywords that it does not know, too.
  return (
    DATA.has(keyword) || !isObject(value) || !/"\$(id|anchor|dynamicAnchor)":/.test(JSON.stringify(value))
  );
}
