import { attempt } from '../../support/errors.js';
import { isObject, toJson, withoutUndefined } from '../../support/json.js';
import { fitKeywordsToType, isTyped, mergeObjects, orNull } from '../json/keywords.js';
import { typeOf } from '../json/walk.js';
import type { JsonSchema } from '../schema.types.js';
import type { AnyClass, SwaggerOptions } from './metadata.js';

/** The formats of JSON Schema. A strict validator refuses a schema with any other, such as OpenAPI's `int64`. */
const FORMATS =
  /^(date|time|date-time|duration|email|hostname|ipv[46]|uri|uri-(reference|template)|uuid|json-pointer|regex)$/;

const VALUE_BOUNDS = 'minimum maximum multipleOf minLength maxLength minProperties maxProperties'.split(' ');

const EXCLUSIVE_BOUNDS = [
  ['exclusiveMinimum', 'minimum'],
  ['exclusiveMaximum', 'maximum'],
] as const;

/** The document that a schema becomes part of. */
export interface SwaggerScope {
  /** A result is checked against its schema, so the limits that Swagger is often wrong about are left out. */
  readonly isOutput: boolean;
  describeClass(type: AnyClass): JsonSchema;
  classNamed(component: string): AnyClass | undefined;
}

/** What the compiler and the other decorators say of a value. */
interface Hints {
  /** The schema of the value, or of its items, whatever Swagger says. */
  readonly certain?: JsonSchema;
  /** The type of the value, or of its items, if Swagger names none. */
  readonly fallback?: unknown;
  readonly isArray?: boolean;
}

const COMBINATORS = ['oneOf', 'anyOf', 'allOf'];
const JSON_TYPES = /^(string|number|integer|boolean|object|null)$/;
const BUILT_IN = new Map<string, JsonSchema>([
  ['String', { type: 'string' }],
  ['Number', { type: 'number' }],
  ['Boolean', { type: 'boolean' }],
  ['BigInt', { type: 'integer' }],
  ['Date', { type: 'string', format: 'date-time' }],
  ['Map', { type: 'object' }],
]);

/** Turns the options of one of Swagger's decorators, or an OpenAPI schema, into JSON Schema. */
export function swaggerSchema(options: SwaggerOptions, scope: SwaggerScope, hints: Hints = {}): JsonSchema {
  const { type, depth } = declaredType(options);
  // As in `string | string[]`, where the union is of the whole value and not of its items.
  const isUnionOfArrays = COMBINATORS.some((key) =>
    schemasIn(options[key]).some((branch) => branch.type === 'array'),
  );
  const levels = isUnionOfArrays ? 0 : Math.max(depth, options.items || hints.isArray ? 1 : 0);

  let schema = isObject(options.items)
    ? swaggerSchema(options.items, scope, { certain: hints.certain, fallback: type ?? hints.fallback })
    : (hints.certain ?? valueSchema(type, options, scope, hints.fallback));
  if (!scope.isOutput) schema = { ...typeOfExample(schema, options, levels), ...valueLimitsIn(options) };
  for (let level = 0; level < levels; level++)
    schema = { type: 'array', items: scope.isOutput ? orNull(schema) : fitKeywordsToType(schema) };
  schema = fitKeywordsToType({
    ...schema,
    ...(!scope.isOutput && arrayLimitsIn(options)),
    ...annotationsIn(options),
  });
  return options.nullable === true || scope.isOutput ? orNull(schema) : schema;
}

/** Swagger's `type` without its function and its brackets, and how many arrays are around it. */
export function declaredType(options: SwaggerOptions): { type: unknown; depth: number } {
  const isLazy = isLazyType(options.type);
  let type = isLazy ? attempt(options.type as () => unknown) : options.type;
  let depth = 0;
  for (; Array.isArray(type); depth++) type = type[0];
  if (options.isArray && (!isLazy || depth === 0)) depth++;
  if (type === Array || type === Set || type === 'array')
    return { type: undefined, depth: Math.max(depth, 1) };
  // The plugin gives `() => Object` for whatever it cannot name.
  return { type: type === Object && (isLazy || depth > 0) ? undefined : type, depth };
}

/** Whether Swagger has a property as required. A list under `required` is about the property's own fields. */
export function isRequiredBySwagger({ selfRequired, required }: SwaggerOptions): boolean {
  // `PartialType` sets `required`, and leaves `selfRequired` as it was.
  return (
    required !== false && (selfRequired === undefined ? !Array.isArray(required) : selfRequired !== false)
  );
}

function isLazyType(type: unknown): boolean {
  return typeof type === 'function' && (type.name === 'type' || !type.prototype);
}

function schemasIn(list: unknown): JsonSchema[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}

function valueSchema(
  type: unknown,
  options: SwaggerOptions,
  scope: SwaggerScope,
  fallback: unknown,
): JsonSchema {
  const choices = typeof options.enum === 'function' ? attempt(options.enum as () => unknown) : options.enum;
  const values = 'const' in options ? [options.const] : choices ? enumValues(choices) : [];
  if (values.length > 0) return enumSchema(values, type);
  if (options.properties || options.additionalProperties) return objectSchema(options, scope);
  const combined = combinedSchema(options, scope);
  if (combined) return combined;
  const target = typeof options.$ref === 'string' && scope.classNamed(options.$ref.replace(/.*\//, ''));
  const own = typeSchema(target || type, scope);
  return isTyped(own) || fallback === Object ? own : typeSchema(fallback, scope);
}

function typeSchema(type: unknown, scope: SwaggerScope): JsonSchema {
  if (typeof type === 'string')
    return JSON_TYPES.test(type.toLowerCase()) ? { type: type.toLowerCase() } : {};
  if (isObject(type)) {
    const members = Object.entries(type);
    if (members.length === 0) return {};
    if (!members.every(([, member]) => isObject(member))) return enumSchema(enumValues(type));
    // The plugin's form of a type literal, such as `{ lat: number }`.
    return objectSchema({ properties: type }, scope);
  }
  if (typeof type !== 'function') return {};
  if (type === Object) return scope.isOutput ? {} : { type: 'object' };
  // In a result, a bigint is sent as text.
  if (type === BigInt && scope.isOutput) return { anyOf: [{ type: 'integer' }, { type: 'string' }] };
  const builtIn = Reflect.get(globalThis, type.name) === type ? BUILT_IN.get(type.name) : undefined;
  if (builtIn) return scope.isOutput ? { type: builtIn.type } : { ...builtIn };
  return type.prototype ? scope.describeClass(type) : {};
}

function enumSchema(given: unknown[], declared?: unknown): JsonSchema {
  const values = [...new Set(given)].filter((value) => /^(string|number|boolean|null)$/.test(typeOf(value)));
  if (values.length === 0) return {};
  const [type, other] = new Set(values.filter((value) => value !== null).map(typeOf));
  if (!type || other) return { enum: values };
  const schema = { type: type === 'number' && declared === 'integer' ? declared : type, enum: values };
  return values.includes(null) ? orNull(schema) : schema;
}

function objectSchema(options: SwaggerOptions, scope: SwaggerScope): JsonSchema {
  const fields = Object.entries(Object(options.properties) as Record<string, SwaggerOptions>).filter(
    ([, field]) => isObject(field) && !field[scope.isOutput ? 'writeOnly' : 'readOnly'],
  );
  const named: unknown[] = Array.isArray(options.required) ? options.required : [];
  const required = fields
    .filter(([name, field]) => named.includes(name) || (field.selfRequired ?? field.required) === true)
    .map(([name]) => name);
  const { additionalProperties: others } = options;
  const rest = isObject(others) ? swaggerSchema(others, scope) : others;
  return withoutUndefined({
    type: 'object',
    properties: options.properties
      ? Object.fromEntries(fields.map(([name, field]) => [name, swaggerSchema(field, scope)]))
      : undefined,
    required: required.length > 0 && !scope.isOutput ? required : undefined,
    // A result is stripped of all that is additional, whatever `additionalProperties` allows.
    ...(scope.isOutput
      ? { patternProperties: rest ? { '^': rest === true ? {} : rest } : undefined }
      : { additionalProperties: rest }),
  });
}

function combinedSchema(options: SwaggerOptions, scope: SwaggerScope): JsonSchema | undefined {
  const key = COMBINATORS.find((name) => schemasIn(options[name]).length > 0);
  if (!key) return undefined;
  const branches = schemasIn(options[key]).map((branch) => swaggerSchema(branch, scope));
  if (branches.length === 1) return isTyped(branches[0]) ? branches[0] : undefined;
  if (scope.isOutput) {
    // Each branch that is tried would strip the fields of the others.
    if (branches.every((branch) => branch.properties)) return mergeObjects(branches);
    const stripping = branches.filter((branch) => /"(properties|\$ref)"/.test(JSON.stringify(branch)));
    return stripping.length > 1 ? {} : { anyOf: branches };
  }
  const typed = branches.filter(isTyped);
  if (key === 'allOf') return typed.length > 0 ? { allOf: typed } : undefined;
  // Never `oneOf`, which refuses a value that fits two classes with similar fields.
  return typed.length === branches.length ? { anyOf: branches } : undefined;
}

/** For `string | null` and for the items of an array, an example is often all that tells the type. */
function typeOfExample(schema: JsonSchema, options: SwaggerOptions, levels: number): JsonSchema {
  if (isTyped(schema)) return schema;
  const sample: unknown = [options.example ?? options.default].flat(levels > 0 ? levels + 1 : 0)[0];
  const type = sample instanceof Date ? 'string' : typeOf(sample);
  return /^(string|number|boolean|object|array)$/.test(type) ? { ...schema, type } : schema;
}

/** The values of a list or a TypeScript enum, without the names that a numeric enum maps its numbers back to. */
export function enumValues(entity: object): unknown[] {
  return Object.entries(entity).flatMap(([key, value]) =>
    Array.isArray(entity) || Number.isNaN(Number(key)) ? [value as unknown] : [],
  );
}

/** The keywords that describe a value and refuse none. */
export function annotationsIn(options: SwaggerOptions): JsonSchema {
  const annotations: JsonSchema = {};
  for (const key of ['title', 'description'])
    if (typeof options[key] === 'string') annotations[key] = options[key];
  if (options.deprecated === true) annotations.deprecated = true;
  const [initial] = asJson(options.default);
  if (initial !== undefined) annotations.default = initial;
  const examples = [options.example, ...examplesIn(options.examples)].flatMap(asJson);
  if (examples.length > 0) annotations.examples = examples;
  return annotations;
}

/** The limits on one value. For an array, Swagger applies them to its items. */
function valueLimitsIn(options: SwaggerOptions): JsonSchema {
  const limits = numbersIn(options, VALUE_BOUNDS);
  // JSON Schema has no format for a file, and says it by a media type.
  if (options.format === 'binary' || options.type === 'file')
    limits.contentMediaType = 'application/octet-stream';
  for (const [exclusive, bound] of EXCLUSIVE_BOUNDS) {
    if (Number.isFinite(options[exclusive])) limits[exclusive] = options[exclusive];
    // In OpenAPI 3.0 it is a flag on the other bound.
    else if (options[exclusive] === true && bound in limits) {
      limits[exclusive] = limits[bound];
      delete limits[bound];
    }
  }
  const { format, pattern } = options;
  if (typeof format === 'string' && FORMATS.test(format)) limits.format = format;
  if (format === 'byte') limits.contentEncoding = 'base64';
  const source = isObject(pattern) ? pattern.source : pattern;
  if (typeof source === 'string' && attempt(() => new RegExp(source, 'u'))) limits.pattern = source;
  return limits;
}

function arrayLimitsIn(options: SwaggerOptions): JsonSchema {
  const limits = numbersIn(options, ['minItems', 'maxItems']);
  return options.uniqueItems === true ? { ...limits, uniqueItems: true } : limits;
}

function numbersIn(options: SwaggerOptions, keys: string[]): JsonSchema {
  const numbers: JsonSchema = {};
  for (const key of keys) if (Number.isFinite(options[key])) numbers[key] = options[key];
  return numbers;
}

/** OpenAPI has a list of values, or a map of `{ summary, value }`. */
function examplesIn(examples: unknown): unknown[] {
  if (!isObject(examples)) return Array.isArray(examples) ? examples : [];
  return Object.values(examples).map((one) => (isObject(one) ? one.value : one));
}

/** The value as a client would get it, or nothing if JSON cannot carry it. */
function asJson(value: unknown): unknown[] {
  if (value === undefined || typeof value === 'function') return [];
  if (typeof value === 'string') return [value];
  return attempt(() => [toJson(value)]) ?? [];
}
