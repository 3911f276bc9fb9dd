import { isObject } from '../support/json.js';
import { forEachSchema, resolve } from './json/walk.js';
import { isForeignPattern } from './patterns.js';
import type { JsonSchema } from './schema.types.js';

const TYPES = new Set<unknown>(['string', 'number', 'integer', 'boolean', 'null', 'object', 'array']);
const MAX_TRIED_PATTERN = 1000;

type Test = (value: unknown, root: JsonSchema) => boolean;

const each = (keywords: string, test: Test): [string, Test][] =>
  keywords.split(' ').map((keyword) => [keyword, test]);
const isSchema = (value: unknown): boolean => isObject(value) || typeof value === 'boolean';

/** What Ajv takes as the value of each common keyword. */
const WELL_FORMED = new Map<string, Test>([
  ['type', (type) => TYPES.has(type) || (Array.isArray(type) && type.every((name) => TYPES.has(name)))],
  ['$ref', (reference, root) => typeof reference === 'string' && isSchema(resolve(reference, root))],
  ['enum', (choices) => Array.isArray(choices) && choices.length > 0],
  ['pattern', isPattern],
  ['format', (name) => typeof name === 'string'],
  ['items', (items) => isSchema(items) || Array.isArray(items)],
  ['dependentRequired', (lists) => isObject(lists) && Object.values(lists).every(isNames)],
  ['required', isNames],
  ['uniqueItems', (flag) => typeof flag === 'boolean'],
  ['patternProperties', (fields) => isObject(fields) && Object.keys(fields).every(isPattern)],
  ['properties', isObject],
  ...each('anyOf oneOf allOf prefixItems', Array.isArray),
  ...each('additionalProperties propertyNames contains not if', isSchema),
  ...each('minimum maximum exclusiveMinimum exclusiveMaximum multipleOf', Number.isFinite),
  ...each(
    'minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains',
    Number.isFinite,
  ),
]);

/** Whether Ajv takes this value for a keyword. Not for `$ref`, which depends on its document. */
export function isWellFormed(keyword: string, value: unknown): boolean {
  return WELL_FORMED.get(keyword)?.(value, {}) !== false;
}

/** Whether any keyword in a document has a value that Ajv may refuse. It is much cheaper than compiling. */
export function looksBroken(json: JsonSchema): boolean {
  let isBroken = false;
  forEachSchema(json, (node) => {
    for (const keyword in node) isBroken ||= WELL_FORMED.get(keyword)?.(node[keyword], json) === false;
  });
  return isBroken;
}

function isNames(list: unknown): boolean {
  return Array.isArray(list) && list.every((name) => typeof name === 'string');
}

function isPattern(pattern: unknown): boolean {
  if (typeof pattern !== 'string') return false;
  if (isForeignPattern(pattern)) return true;
  try {
    // Without the `u` flag, which makes classes such as `\p{L}` slow to parse.
    if (pattern.length <= MAX_TRIED_PATTERN) new RegExp(pattern);
    return true;
  } catch {
    return false;
  }
}
