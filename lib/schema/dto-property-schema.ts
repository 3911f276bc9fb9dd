import { withoutUndefined } from '../support/json.js';
import { markNative, markUntouched, NATIVE_SCHEMAS } from './coerce.js';
import type { Rule } from './dto-fields.js';
import { DESIGN_TYPES, KEYWORDS, TEXT_RULES } from './dto-keywords.js';
import type { DtoProperty, View } from './dto-properties.js';
import { annotationsOf, isTyped, mergeObjects, orNull, withRules } from './listed-keywords.js';
import type { JsonSchema } from './schema.types.js';
import { annotationsIn } from './swagger-keywords.js';
import { type AnyClass, decoratedDescriptionOf } from './swagger-metadata.js';
import { declaredType, isRequiredBySwagger, swaggerSchema, type SwaggerScope } from './swagger-schema.js';

type DescribeClass = (type: AnyClass) => JsonSchema;

/** The types of class-validator's entries for `@IsOptional` or `@ValidateIf`, `@ValidateNested`, and `@Allow`. */
const CONDITIONAL = 'conditionalValidation';
const NESTED = 'nestedValidation';
const ALLOWED = 'whitelistValidation';

export function isRequired(field: DtoProperty, view: View): boolean {
  const { rules, swagger } = field;
  if (has(field, CONDITIONAL) || field.initial !== undefined) return false;
  const isChecked = rules.some((rule) => rule.type !== ALLOWED);
  if (view === 'output') return isChecked && !field.isTransformed;
  // A route may skip missing properties, or have no pipe, so Swagger's word counts there.
  if (swagger && (view === 'route' || rules.length === 0))
    return isChecked
      ? ![swagger.selfRequired, swagger.required].includes(false)
      : isRequiredBySwagger(swagger);
  return isChecked;
}

/** What class-validator's rules and the compiler say of a property. Values are converted or checked by this. */
export function enforcedProperty(field: DtoProperty, view: View, describeClass: DescribeClass): JsonSchema {
  // Its rules are for the instance, and say nothing of what goes out.
  const schema = field.isTransformed && view === 'output' ? {} : ruleSchema(field, view, describeClass);
  // As for a query, it may expect text: `value === 'true'`, `JSON.parse(value)`.
  if (field.isTransformed && ['boolean', 'object', 'array'].includes(schema.type as string))
    markUntouched(schema);
  // Nothing more of Swagger's: a field on which two subtypes differ, if only in an example, is no longer stripped.
  const description = decoratedDescriptionOf(field.owner, field.name);
  Object.assign(schema, withoutUndefined({ description }), initialOf(field));
  // `@IsOptional` lets null through, and clients check what a tool returns.
  return has(field, CONDITIONAL) && view === 'output' ? { anyOf: [schema, { type: 'null' }] } : schema;
}

/** All that is known of a property: what Swagger, `@Type` and the compiler say, and the rules on top. */
export function describedProperty(field: DtoProperty, view: View, scope: SwaggerScope): JsonSchema {
  const { rules, designType, markedType } = field;
  const { nullable, ...swagger } = field.swagger ?? {};
  const { type: documentedType, depth } = declaredType(swagger);
  // The compiler's type is that of the instance, and `@Transform` may send any other.
  if (scope.isOutput && field.isTransformed && (documentedType ?? designType) === designType)
    return annotationsIn(swagger);
  // The plugin copies a rule's pattern without its flags.
  if (rules.some((rule) => rule.name === 'matches')) delete swagger.pattern;

  const [whole, each] = [false, true].map((isEach) =>
    listedKeywordsOf(rules.filter((rule) => Boolean(rule.each) === isEach)),
  ) as [JsonSchema, JsonSchema];
  const isMany = designType === Array || designType === Set || hasItemRules(field, whole);
  const isMap = designType === Map && (isMany || isClass(markedType));
  const isNested = field.discriminator !== undefined || (has(field, NESTED) && isClass(markedType));
  const certain = isNested ? nestedSchema(field, view, (type) => scope.describeClass(type)) : undefined;
  const fallback = isClass(markedType) ? markedType : isMany ? undefined : designType;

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
  const { owner, name, markedType, discriminator } = field;
  if (!discriminator) {
    if (isClass(markedType)) return describeClass(markedType);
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
  if (rules.length === 0) return {};
  const names = rules.map((rule) => rule.name ?? '');
  return {
    ...(names.some((name) => TEXT_RULES.test(name)) && { type: 'string' }),
    ...keywordsOf(rules),
    ...(names.includes('isDate') && NATIVE_SCHEMAS.date),
  };
}
