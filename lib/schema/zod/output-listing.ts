import type { z } from 'zod';
import { attempt } from '../../support/errors.js';
import { isObject, toJson } from '../../support/json.js';
import { compileCheck } from '../json/ajv.js';
import { annotationsOf } from '../json/keywords.js';
import { branchesOf, forEachSchema, typeOf } from '../json/walk.js';
import type { JsonSchema } from '../schema.types.js';

type Def = z.core.$ZodTypes['_zod']['def'];
interface CheckDef {
  readonly check?: string;
  readonly format?: string;
  readonly pattern?: RegExp;
}

const PATTERNS = ['pattern', 'allOf'];
const BOUNDS =
  'minLength maxLength minItems maxItems minimum maximum exclusiveMinimum exclusiveMaximum'.split(' ');
/** Zod checks these with code, which takes more than the pattern that it lists. */
const CHECKED_BY_CODE = ['ipv6', 'cidrv6', 'base64', 'base64url'];

/**
 * Widens one node of an output listing to all that Zod may return, since clients check a result by it. Zod lists only
 * what it checks, but a default is not checked, and JSON has no `undefined`.
 */
export function fitToOutput(node: z.core.$ZodTypes, target: JsonSchema): void {
  const { def } = node._zod;
  dropStricterChecks(node, target);
  allowForUndefined(def, target);
  // A key is text in JSON, whatever Zod reads it as.
  if ((target.propertyNames as JsonSchema | undefined)?.type !== 'string') delete target.propertyNames;
  if (def.type === 'default') allowFallback(def.defaultValue, target);
  if (def.type === 'catch') allowFallback(fallbackOf(def), target);
  if (def.type === 'literal' && def.values.some((value) => typeof value === 'bigint')) {
    for (const keyword of ['type', 'const']) delete target[keyword];
    target.enum = toJson(def.values);
  }
}

/** An intersection merges what its sides give, at any depth, so no object may forbid the fields of another. */
export function openIntersections(root: JsonSchema): void {
  const sides: JsonSchema[] = [];
  forEachSchema(root, ({ allOf }) => allOf && sides.push(...branchesOf({ allOf }, root)));
  if (sides.every(({ type }) => type !== 'object' && type !== 'array')) return;
  for (const side of sides)
    for (const keyword of ['additionalProperties', 'propertyNames']) delete side[keyword];
  forEachSchema(root, (node) => node.additionalProperties === false && delete node.additionalProperties);
}

function dropStricterChecks(node: z.core.$ZodTypes, target: JsonSchema): void {
  const checks = [node, ...(node._zod.def.checks ?? [])].map(({ _zod }) => _zod.def as CheckDef);
  const drop = (...keywords: string[]): void => keywords.forEach((keyword) => delete target[keyword]);
  // A URL may have any letter, a pattern is listed without its flags, and 19.99 / 0.01 is not whole.
  if (target.format === 'uri') drop('format');
  if (!Number.isInteger(target.multipleOf)) drop('multipleOf');
  const takesMoreThanListed = ({ pattern, format = '' }: CheckDef): boolean =>
    /[imsv]/.test(pattern?.flags ?? '') || CHECKED_BY_CODE.includes(format);
  if (checks.some(takesMoreThanListed)) drop(...PATTERNS);
  // As in `.min(2).trim()`, where the value changes after it has been checked.
  const firstCheck = checks.findIndex(({ check }) => check !== undefined && check !== 'overwrite');
  if (firstCheck >= 0 && checks.slice(firstCheck).some(({ check }) => check === 'overwrite'))
    drop(...PATTERNS, ...BOUNDS);
}

/** JSON leaves such a field out, and writes `null` for such an item. */
function allowForUndefined(def: Def, target: JsonSchema): void {
  const { required, items, prefixItems } = target;
  const listed = (item: unknown, schema?: z.core.$ZodType | null): unknown =>
    isObject(item) && givesUndefined(schema) ? { anyOf: [item, { type: 'null' }] } : item;
  if (Array.isArray(required) && (def.type === 'object' || def.type === 'record')) {
    const fieldOf = (name: string): z.core.$ZodType | undefined =>
      def.type === 'object' ? def.shape[name] : def.valueType;
    target.required = required.filter((name: string) => !givesUndefined(fieldOf(name)));
  }
  if (items && def.type === 'array') target.items = listed(items, def.element);
  if (items && def.type === 'tuple') target.items = listed(items, def.rest);
  if (Array.isArray(prefixItems) && def.type === 'tuple')
    target.prefixItems = prefixItems.map((item, index) => listed(item, def.items[index]));
}

function givesUndefined(schema?: z.core.$ZodType | null, seen = new Set<unknown>()): boolean {
  if (!schema || seen.has(schema)) return false;
  seen.add(schema);
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const gives = (part: z.core.$ZodType): boolean => givesUndefined(part, seen);
  switch (def.type) {
    case 'union':
      return def.options.some(gives);
    case 'intersection':
      return gives(def.left) || gives(def.right);
    case 'literal':
      return def.values.includes(undefined);
    case 'lazy':
      return gives((schema as z.core.$ZodLazy)._zod.innerType);
    case 'pipe':
      return gives(def.out);
    case 'catch':
      return fallbackOf(def) === undefined || gives(def.innerType);
    case 'nullable':
    case 'readonly':
      return gives(def.innerType);
    default:
      return ['any', 'unknown', 'undefined', 'void', 'optional'].includes(def.type);
  }
}

/** As Zod reads it for a listing. A function that looks at the error has no one value. */
function fallbackOf({ catchValue }: z.core.$ZodCatchDef): unknown {
  return attempt(() => catchValue(undefined as never));
}

/** Zod does not check a fallback, so `z.string().min(1).default('')` gives what its listing refuses. */
function allowFallback(fallback: unknown, target: JsonSchema): void {
  const value = toJson(fallback);
  if (attempt(() => compileCheck(target, {})(value))?.length === 0) return;
  const annotations = annotationsOf(target);
  const checked = Object.entries(target).filter(([keyword]) => !(keyword in annotations));
  for (const [keyword] of checked) delete target[keyword];
  target.anyOf = [Object.fromEntries(checked), { type: typeOf(value), const: value }];
}
