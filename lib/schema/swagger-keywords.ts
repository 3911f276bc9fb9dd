import { isObject, toJson } from '../support/json.js';
import type { JsonSchema } from './schema.types.js';
import { attempt, type SwaggerOptions } from './swagger-metadata.js';

/** The formats of JSON Schema. A strict validator refuses a schema with any other, such as OpenAPI's `int64`. */
const FORMATS =
  /^(date|time|date-time|duration|email|hostname|ipv[46]|uri|uri-(reference|template)|uuid|json-pointer|regex)$/;
const VALUE_BOUNDS = 'minimum maximum multipleOf minLength maxLength minProperties maxProperties'.split(' ');
const EXCLUSIVE_BOUNDS = [
  ['exclusiveMinimum', 'minimum'],
  ['exclusiveMaximum', 'maximum'],
] as const;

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
export function valueLimitsIn(options: SwaggerOptions): JsonSchema {
  const limits = numbersIn(options, VALUE_BOUNDS);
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

export function arrayLimitsIn(options: SwaggerOptions): JsonSchema {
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
