import { withoutUndefined } from '../../support/json.js';
import { markNative, markUntouched, NATIVE_SCHEMAS } from '../coerce.js';
import { annotationsOf, isTyped, mergeObjects, orNull, withRules } from '../json/keywords.js';
import type { JsonSchema } from '../schema.types.js';
import { type AnyClass, decoratedDescriptionOf, type DtoProperty, type Rule, type View } from './metadata.js';
import {
  annotationsIn,
  declaredType,
  enumValues,
  isRequiredBySwagger,
  swaggerSchema,
  type SwaggerScope,
} from './swagger-schema.js';

type DescribeClass = (type: AnyClass) => JsonSchema;

/** The types of class-validator's entries for `@IsOptional` or `@ValidateIf`, `@ValidateNested`, and `@Allow`. */
const CONDITIONAL = 'conditionalValidation';
const NESTED = 'nestedValidation';
const ALLOWED = 'whitelistValidation';

/** Whether a view lists a property as required. */
export function isRequired(field: DtoProperty, view: View): boolean {
  const { rules, swagger } = field;
  if (has(field, CONDITIONAL) || field.initial !== undefined) return false;
  const isChecked = rules.some((rule) => rule.type !== ALLOWED);
  if (view === 'output') return isChecked && !field.isTransformed;
  // A route may skip missing properties, or have no pipe, so there Swagger decides.
  if (swagger && (view === 'route' || rules.length === 0))
    return isChecked
      ? ![swagger.selfRequired, swagger.required].includes(false)
      : isRequiredBySwagger(swagger);
  return isChecked;
}

/** What class-validator's rules and the compiler say of a property. Values are converted or checked by this. */
export function enforcedProperty(field: DtoProperty, view: View, describeClass: DescribeClass): JsonSchema {
  // The rules apply to the instance, and say nothing of what `@Transform` makes of it for a result.
  const schema = field.isTransformed && view === 'output' ? {} : ruleSchema(field, view, describeClass);
  // A `@Transform` that was written for a query may expect text: `value === 'true'`, `JSON.parse(value)`.
  if (field.isTransformed && ['boolean', 'object', 'array'].includes(schema.type as string))
    markUntouched(schema);
  // Only the description comes from Swagger. If two subtypes differed in a field's example, it would go unstripped.
  const description = decoratedDescriptionOf(field.owner, field.name);
  Object.assign(schema, withoutUndefined({ description }), initialOf(field));
  // `@IsOptional` lets null through, and clients check what a tool returns.
  return has(field, CONDITIONAL) && view === 'output' ? { anyOf: [schema, { type: 'null' }] } : schema;
}

/** All that is known of a property: what Swagger, `@Type` and the compiler say, and the rules on top. */
export function describedProperty(field: DtoProperty, view: View, scope: SwaggerScope): JsonSchema {
  const { rules, designType, transformType } = field;
  const { nullable, ...swagger } = field.swagger ?? {};
  const { type: documentedType, depth } = declaredType(swagger);
  // The compiler's type is that of the instance, and `@Transform` may send any other.
  if (scope.isOutput && field.isTransformed && (documentedType ?? designType) === designType)
    return annotationsIn(swagger);
  // The plugin copies a rule's pattern without its flags.
  if (rules.some((rule) => rule.name === 'matches')) delete swagger.pattern;

  const whole = listedKeywordsOf(rules.filter((rule) => !rule.each));
  const each = listedKeywordsOf(rules.filter((rule) => rule.each));
  const isMany = designType === Array || designType === Set || hasItemRules(field, whole);
  const isMap = designType === Map && (isMany || isClass(transformType));
  const isNested = field.discriminator !== undefined || (has(field, NESTED) && isClass(transformType));
  const certain = isNested ? nestedSchema(field, view, (type) => scope.describeClass(type)) : undefined;
  const fallback = isClass(transformType) ? transformType : isMany ? undefined : designType;

  let schema = swaggerSchema(isMap ? {} : swagger, scope, { certain, fallback, isArray: isMany && !isMap });
  if (isMap) {
    const patternProperties = { '^': withRules(schema, each) };
    schema = { type: 'object', patternProperties, ...annotationsIn(swagger) };
  } else if (schema.items) schema.items = withRules(schema.items as JsonSchema, each);
  if (isMany) delete whole.type;
  schema = { ...withRules(schema, whole), ...initialOf(field) };

  // A tool's arguments reach the `@Transform` as they were sent, and Swagger says that it parses text.
  if (view === 'input' && isNested && field.isTransformed && documentedType === String && depth === 0) {
    const text = { type: 'string', contentMediaType: 'application/json', contentSchema: schema };
    schema = { ...text, ...annotationsOf(schema) };
  }
  const refusesNull =
    view === 'input' && !has(field, CONDITIONAL) && rules.some(({ type }) => type !== ALLOWED);
  return (nullable === true && !refusesNull) || scope.isOutput ? orNull(schema) : schema;
}

function ruleSchema(field: DtoProperty, view: View, describeClass: DescribeClass): JsonSchema {
  const { rules, designType } = field;
  const whole = keywordsOf(rules.filter((rule) => !rule.each));
  const each = keywordsOf(rules.filter((rule) => rule.each));
  const isArray = designType === Array || hasItemRules(field, whole);
  const value: JsonSchema = isArray ? each : { ...DESIGN_TYPES.get(designType), ...whole };
  if (has(field, NESTED)) Object.assign(value, nestedSchema(field, view, describeClass));
  if (rules.some((rule) => rule.name === 'isDate'))
    markNative(Object.assign(value, NATIVE_SCHEMAS.date), 'date');
  if (!isArray) return value;
  return designType === Map
    ? { ...whole, type: 'object', patternProperties: { '^': value } }
    : { ...whole, type: 'array', items: value };
}

function nestedSchema(field: DtoProperty, view: View, describeClass: DescribeClass): JsonSchema {
  const { owner, name, transformType, discriminator } = field;
  if (!discriminator) {
    if (isClass(transformType)) return describeClass(transformType);
    throw new Error(
      `the field "${name}" of ${owner.name} has @ValidateNested but no class. Add @Type(() => ItsClass).`,
    );
  }
  const { property, subTypes } = discriminator;
  const tag = { [property]: { type: 'string', enum: subTypes.map((subType) => subType.name) } };
  const either = (...forms: unknown[]): JsonSchema => (forms.every(isTyped) ? { anyOf: forms } : {});
  const objects = subTypes.map(({ value }) => describeClass(value));
  if (view === 'output') return mergeObjects(objects, tag);
  if (view === 'rules') return { ...mergeObjects(objects, tag), required: [property] };
  return { properties: tag, ...mergeObjects(objects, tag, either), required: [property] };
}

function has({ rules }: DtoProperty, type: string): boolean {
  return rules.some((rule) => rule.type === type);
}

function hasItemRules({ rules }: DtoProperty, whole: JsonSchema): boolean {
  return whole.type === 'array' || rules.some((rule) => rule.each);
}

function isClass(type: unknown): type is AnyClass {
  return typeof type === 'function' && type !== Object && type !== Array;
}

function initialOf({ initial }: DtoProperty): JsonSchema {
  return ['string', 'number', 'boolean'].includes(typeof initial) ? { default: initial } : {};
}

function keywordsOf(rules: Rule[]): JsonSchema {
  const parts = rules.map(
    (rule) => KEYWORDS[rule.name ?? '']?.(...((rule.constraints ?? []) as unknown[])) ?? {},
  );
  return withoutUndefined(Object.assign({}, ...parts) as JsonSchema);
}

function listedKeywordsOf(rules: Rule[]): JsonSchema {
  const names = rules.map((rule) => rule.name ?? '');
  return {
    ...(names.some((name) => TEXT_RULES.test(name)) && { type: 'string' }),
    ...keywordsOf(rules),
    ...(names.includes('isDate') && NATIVE_SCHEMAS.date),
  };
}

/** The schemas of the compiler's `design:type`. */
const DESIGN_TYPES = new Map<unknown, JsonSchema>([
  [String, { type: 'string' }],
  [Number, { type: 'number' }],
  [Boolean, { type: 'boolean' }],
]);

/** Further rules that take only text. They give a field its type in a listing, but no value is converted by that. */
const TEXT_RULES =
  /^(matches|(not)?contains|is(Alpha|Ascii|Base\d|BooleanString|CreditCard|Fqdn|Hex|IBAN|Ip$|ISO|Json|Jwt|Locale|Lowercase|MobilePhone|MongoId|PhoneNumber|PostalCode|SemVer|StrongPassword|TimeZone|Uppercase).*)$/i;

const text = (format?: string) => (): JsonSchema => ({ type: 'string', format });

function oneOf(values: unknown[]): JsonSchema {
  const types = new Set(values.map((value) => typeof value));
  return { type: types.size === 1 ? [...types][0] : undefined, enum: values };
}

/** The JSON Schema keywords for each class-validator rule, from the rule's arguments. */
const KEYWORDS: Record<string, (...constraints: unknown[]) => JsonSchema> = {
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
