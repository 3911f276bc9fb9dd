import type { JsonSchema } from './schema.types.js';
import { enumValues } from './swagger-schema.js';

export const DESIGN_TYPES = new Map<unknown, JsonSchema>([
  [String, { type: 'string' }],
  [Number, { type: 'number' }],
  [Boolean, { type: 'boolean' }],
]);

/** More rules that take only text. They type a field in a listing, and no value is converted or checked by that. */
export const TEXT_RULES =
  /^(matches|(not)?contains|is(Alpha|Ascii|Base\d|BooleanString|CreditCard|Fqdn|Hex|IBAN|Ip$|ISO|Json|Jwt|Locale|Lowercase|MobilePhone|MongoId|PhoneNumber|PostalCode|SemVer|StrongPassword|TimeZone|Uppercase).*)$/i;

const text = (format?: string) => (): JsonSchema => ({ type: 'string', format });

function oneOf(values: unknown[]): JsonSchema {
  const types = new Set(values.map((value) => typeof value));
  return { type: types.size === 1 ? [...types][0] : undefined, enum: values };
}

/** The JSON Schema keywords for each class-validator rule, from the rule's arguments. */
export const KEYWORDS: Record<string, (...constraints: unknown[]) => JsonSchema> = {
  isString: text(),
  isNumberString: text(),
  isEmail: text('email'),
  isUrl: text(),
  isUuid: text('uuid'),
  isDateString: text(),
  isIso8601: text(),
  isInt: () => ({ type: 'integer' }),
  isNumber: () => ({ type: 'number' }),
  isBoolean: () => ({ type: 'boolean' }),
  isArray: () => ({ type: 'array' }),
  isObject: () => ({ type: 'object' }),
  isEnum: (entity) => oneOf(enumValues(entity as object)),
  isIn: (values) => oneOf(values as unknown[]),
  equals: (value) => ({ const: value }),
  min: (minimum) => ({ minimum }),
  max: (maximum) => ({ maximum }),
  isPositive: () => ({ exclusiveMinimum: 0 }),
  isNegative: () => ({ exclusiveMaximum: 0 }),
  isDivisibleBy: (multipleOf) => ({ multipleOf }),
  minLength: (minLength) => ({ minLength }),
  maxLength: (maxLength) => ({ maxLength }),
  isLength: (minLength, maxLength) => ({ minLength, maxLength }),
  // JSON Schema has no flags, and a pattern without its `i` would refuse valid text.
  matches: (pattern, modifiers) => {
    const { source, flags } = new RegExp(pattern as RegExp | string, modifiers as string | undefined);
    return { pattern: /[ims]/.test(flags) ? undefined : source };
  },
  arrayMinSize: (minItems) => ({ minItems }),
  arrayMaxSize: (maxItems) => ({ maxItems }),
  arrayNotEmpty: () => ({ minItems: 1 }),
  arrayUnique: () => ({ uniqueItems: true }),
};
