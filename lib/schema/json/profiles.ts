import { isObject } from '../../support/json.js';
import { sizeOf } from '../../support/size.js';
import type { JsonSchema } from '../schema.types.js';
import { isSchema, isWellFormed } from './ajv.js';
import { isForeignPattern, isPortablePattern } from './patterns.js';
import { isEmpty, type Profile, type Rewrite, rewriteSchema } from './rewrite.js';
import { type Dialect, dialectOf, HOLDS_DATA, HOLDS_LIST, HOLDS_MAP, HOLDS_ONE, keywordSet } from './walk.js';

/** Names could clash in the one table where a client keeps all schemas, and a client refuses unknown dialects. */
const NAMING = keywordSet('$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $async');
/** Validators differ on these: 19.99 / 0.01 is not whole, and the others belong to one dialect each. */
const DISPUTED = keywordSet('multipleOf dependencies $dynamicRef $recursiveRef');
const FORMAT_BOUNDS = keywordSet('formatMinimum formatMaximum formatExclusiveMinimum formatExclusiveMaximum');
const AFTER_DRAFT_7 = keywordSet(
  'prefixItems minContains maxContains dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties',
);
const KEPT_BESIDE_REF = keywordSet('$ref $defs definitions title description default examples');
const DATA = new Set([...HOLDS_DATA, 'dependentRequired']);
/** Rewriting a larger schema would hold the event loop, so it is listed as taking any result. */
const MAX_REMOTE_SIZE = 10_000;

/** Keywords that mean nothing to a model. */
const FOR_MACHINES = /^(x-|\$(schema|id|anchor|comment|vocabulary)$)/;

/** For each keyword, the values that say nothing. Zod gives every integer the bounds of a safe one. */
const SAYS_NOTHING: Record<string, (value: unknown) => boolean> = {
  additionalProperties: (value) => value === true || isEmpty(value),
  propertyNames: (value) => JSON.stringify(value) === '{"type":"string"}',
  required: isEmpty,
  description: (value) => value === '',
  minimum: (value) => value === Number.MIN_SAFE_INTEGER,
  maximum: (value) => value === Number.MAX_SAFE_INTEGER,
};

/** Who has checked a result: Ajv by this very schema, the library that wrote the schema, or a remote server. */
type Checker = 'ajv' | 'library' | 'remote';

/** The checker of each output schema. One that is not here counts as a remote's, of which the least is known. */
export const outputCheckers = new WeakMap<object, Checker>();

/**
 * A copy of an output schema, in JSON Schema 2020-12, that any client can compile and that refuses no result which
 * its checker has passed. A client checks only after the tool has run, and SDK v1 loses the whole list to one schema
 * that it cannot compile. With `alsoDraft7` that holds too for a client that reads it as draft-07, as SDK v1 does.
 */
export function portableSchema(json: JsonSchema, alsoDraft7: boolean): JsonSchema {
  const checker = outputCheckers.get(json) ?? 'remote';
  if (checker === 'remote' && sizeOf(json, MAX_REMOTE_SIZE) > MAX_REMOTE_SIZE)
    return json.type === 'object' ? { type: 'object' } : {};

  const dialect = dialectOf(json);
  return rewriteSchema(json, {
    // A client compiles a chain of references by recursion, and a much longer one overflows its stack.
    maxRefTargets: 100,
    edit(node, rewrite, { parent }) {
      // Only Ajv is known to read a schema as the clients do.
      if (checker !== 'ajv') rewrite.isLoosened = true;
      for (const keyword of NAMING) delete node[keyword];
      // In the drafts, what stands beside a `$ref` does not count.
      if (dialect === 'draft' && checker === 'remote' && node.$ref && parent) {
        const ignored = Object.keys(node).filter((keyword) => !KEPT_BESIDE_REF.has(keyword));
        rewrite.drop(node, ignored);
      }
      fitDialect(node, rewrite, dialect);
      const unusable = unusableKeywords(node);
      rewrite.drop(node, [...unusable, ...(unusable.includes('prefixItems') ? ['items'] : []), ...DISPUTED]);
      loosenText(node, rewrite, checker);
      movePrototypeNames(node);
      if (alsoDraft7) fitDraft7(node, rewrite);
    },
  });
}

function fitDialect(node: JsonSchema, rewrite: Rewrite, dialect: Dialect): void {
  if (dialect === 'draft') rewrite.drop(node, AFTER_DRAFT_7);
  else if (dialect === '2019-09') rewrite.drop(node, ['prefixItems', 'unevaluatedItems']);
  // Our own check has read a schema with such a tuple as draft-07, whatever dialect it names.
  if (Array.isArray(node.items)) rewrite.isLoosened = true;
  modernizeKeywords(node);
}

function loosenText(node: JsonSchema, rewrite: Rewrite, checker: Checker): void {
  const isPortable = (pattern: string): boolean =>
    checker !== 'remote' && isPortablePattern(pattern, checker === 'ajv');
  if ('pattern' in node && !isPortable(node.pattern as string)) rewrite.drop(node, ['pattern']);
  if (!Object.keys(node.patternProperties ?? {}).every(isPortable)) rewrite.drop(node, ['patternProperties']);
  if (checker === 'ajv') return;
  // The specification makes a format an annotation, but each SDK enforces its own idea of it.
  if (node.format) node['x-format'] = node.format;
  rewrite.drop(node, ['format', ...FORMAT_BOUNDS]);
  // JavaScript counts an emoji as two characters, and JSON Schema as one.
  if (typeof node.minLength === 'number') node.minLength = Math.ceil(node.minLength / 2);
}

/** For a missing field named `constructor` or `toString`, the SDKs would check what they find on the prototype. */
function movePrototypeNames(node: JsonSchema): void {
  const properties = (node.properties ?? {}) as JsonSchema;
  for (const name of Object.keys(properties)) {
    if (!(name in Object.prototype)) continue;
    node.patternProperties = { ...(node.patternProperties as object), [`^${name}$`]: properties[name] };
    delete properties[name];
  }
}

function fitDraft7(node: JsonSchema, rewrite: Rewrite): void {
  if (Object.keys(node).some((keyword) => AFTER_DRAFT_7.has(keyword))) rewrite.isLoosened = true;
  if (node.minContains === 0) rewrite.drop(node, ['contains', 'minContains', 'maxContains']);
  if (!Array.isArray(node.prefixItems)) return;
  // Draft-07 applies `items` to every item, not only to those after the prefix.
  if (node.items === false) node.maxItems ??= node.prefixItems.length;
  delete node.items;
}

/** An input schema without the keywords that only cost a model tokens. `adapt` makes further changes to each node. */
export function leanSchema(json: JsonSchema, adapt?: Profile['edit']): JsonSchema {
  return rewriteSchema(json, {
    // Nothing compiles this schema, so the limit only keeps a chain of references within our own stack.
    maxRefTargets: 1000,
    dropsUnusedDefinitions: true,
    edit(node, rewrite, position) {
      if (!position.parent) delete node.title;
      for (const keyword of Object.keys(node))
        if (isNoise(keyword, node, position.steps[1])) delete node[keyword];
      adapt?.(node, rewrite, position);
    },
  });
}

function isNoise(keyword: string, node: JsonSchema, name: string | undefined): boolean {
  const value = node[keyword];
  // Pydantic gives `user_id` the title "User Id".
  if (keyword === 'title') return value === node.description || lettersOf(value) === lettersOf(name);
  return (
    FOR_MACHINES.test(keyword) || (Object.hasOwn(SAYS_NOTHING, keyword) && SAYS_NOTHING[keyword]!(value))
  );
}

function lettersOf(text: unknown): string {
  return typeof text === 'string' ? text.toLowerCase().replace(/[\s_-]/g, '') : '';
}

/** A copy of a remote's input schema without what JavaScript may read differently. The server checks that itself. */
export function lenientSchema(json: JsonSchema): JsonSchema {
  const isDraft = dialectOf(json) === 'draft';
  return rewriteSchema(json, {
    edit(node, rewrite, { parent }) {
      const { format, pattern, patternProperties, multipleOf, $ref } = node;
      const doubtful: string[] = [];
      if (typeof format === 'string')
        doubtful.push(...Object.keys(node).filter((key) => /^format/.test(key)));
      if (typeof pattern === 'string' && isForeignPattern(pattern)) doubtful.push('pattern');
      if (isObject(patternProperties) && Object.keys(patternProperties).some(isForeignPattern))
        doubtful.push('patternProperties');
      if (typeof multipleOf === 'number' && !Number.isInteger(multipleOf)) doubtful.push('multipleOf');
      // In the drafts, what stands beside a `$ref` does not count.
      if (isDraft && typeof $ref === 'string' && parent)
        doubtful.push(...Object.keys(node).filter((key) => !/^(\$|definitions$|description$)/.test(key)));
      rewrite.drop(node, doubtful);
    },
  });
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

/** The keywords of a schema whose values JSON Schema 2020-12 does not allow. */
export function unusableKeywords(node: JsonSchema): string[] {
  return Object.keys(node).filter((keyword) => !isUsable(keyword, node[keyword]));
}

function isUsable(keyword: string, value: unknown): boolean {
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
