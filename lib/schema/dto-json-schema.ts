/// <reference types="reflect-metadata" />
import { isDeepStrictEqual } from 'node:util';
import { withoutUndefined } from '../support/json.js';
import { markNative, markUntouched, NATIVE_SCHEMAS } from './coerce.js';
import {
  discriminatorOf,
  isTransformed,
  jsonNameOf,
  nestedClassOf,
  type Packages,
  type Rule,
  rulesOf,
} from './dto-fields.js';
import { DESIGN_TYPES, KEYWORDS } from './dto-keywords.js';
import type { Direction, DtoClass, JsonSchema } from './schema.types.js';

/** Lists a DTO's rules as JSON Schema. A rule with no keyword is not listed, but still enforced. */
export function dtoJsonSchema(root: DtoClass, packages: Packages, direction: Direction): JsonSchema {
  const $defs: Record<string, JsonSchema> = {};
  const open = new Set<DtoClass>();
  const recursive = new Set<DtoClass>();

  function describeClass(type: DtoClass): JsonSchema {
    const reference = { $ref: type === root ? '#' : `#/$defs/${type.name}` };
    if (open.has(type)) {
      recursive.add(type);
      return reference;
    }
    const rules = rulesOf(type, packages);
    if (rules.length === 0) {
      throw new Error(
        `the class ${type.name} has no class-validator rules. Decorate its fields, as in @IsString().`,
      );
    }

    open.add(type);
    const defaults = new type() as Record<string, unknown>;
    const properties: Record<string, JsonSchema> = {};
    const required: string[] = [];
    for (const name of new Set(rules.map((rule) => rule.propertyName))) {
      const listed = jsonNameOf(type, name, packages, direction);
      if (listed === undefined) continue;
      const own = rules.filter((rule) => rule.propertyName === name);
      const conditional = own.some((rule) => rule.type === 'conditionalValidation');
      const transformed = isTransformed(type, name, packages, direction);
      // Its rules are for the instance, and say nothing of what goes out.
      const isUnknown = transformed && direction === 'output';
      const schema = isUnknown ? {} : describeProperty(type, name, own);
      // As for a query, it may expect text: `value === 'true'`, `JSON.parse(value)`.
      if (transformed && ['boolean', 'object', 'array'].includes(schema.type as string))
        markUntouched(schema);
      if (['string', 'number', 'boolean'].includes(typeof defaults[name])) schema.default = defaults[name];
      // `@IsOptional` lets null through, and clients check what a tool returns.
      properties[listed] =
        conditional && direction === 'output' ? { anyOf: [schema, { type: 'null' }] } : schema;
      if (
        !conditional &&
        !isUnknown &&
        defaults[name] === undefined &&
        own.some((rule) => rule.type !== 'whitelistValidation')
      ) {
        required.push(listed);
      }
    }
    open.delete(type);

    const schema = { type: 'object', properties, ...(required.length > 0 && { required }) };
    if (type === root || !recursive.has(type)) return schema;
    $defs[type.name] = schema;
    return reference;
  }

  function describeProperty(type: DtoClass, name: string, rules: Rule[]): JsonSchema {
    const designType = Reflect.getMetadata('design:type', type.prototype, name) as unknown;
    const whole = keywordsOf(rules.filter((rule) => !rule.each));
    const each = keywordsOf(rules.filter((rule) => rule.each));
    const isArray = designType === Array || whole.type === 'array' || rules.some((rule) => rule.each);
    const value: JsonSchema = isArray ? each : { ...DESIGN_TYPES.get(designType), ...whole };

    if (rules.some((rule) => rule.type === 'nestedValidation')) {
      Object.assign(value, describeNested(type, name));
    }
    if (rules.some((rule) => rule.name === 'isDate'))
      markNative(Object.assign(value, NATIVE_SCHEMAS.date), 'date');

    const swagger = Reflect.getMetadata('swagger/apiModelProperties', type.prototype, name) as
      JsonSchema | undefined;
    const many =
      designType === Map
        ? { type: 'object', patternProperties: { '^': value } }
        : { type: 'array', items: value };
    const schema = isArray ? { ...whole, ...many } : value;
    return Object.assign(schema, withoutUndefined({ description: swagger?.description }));
  }

  function describeNested(type: DtoClass, name: string): JsonSchema {
    const discriminator = discriminatorOf(type, name, packages);
    if (!discriminator) return describeClass(nestedClassOf(type, name, packages));
    const { property, subTypes } = discriminator;
    const tag = { [property]: { type: 'string', enum: subTypes.map((subType) => subType.name) } };
    const merged = mergeObjects(
      subTypes.map(({ value }) => describeClass(value)),
      tag,
    );
    return direction === 'input' ? { ...merged, required: [property] } : merged;
  }

  const schema = describeClass(root);
  return Object.keys($defs).length > 0 ? { ...schema, $defs } : schema;
}

/** Subtypes are listed as one object with the fields of them all, since a union cannot be stripped of unknown ones. */
function mergeObjects(objects: JsonSchema[], more: JsonSchema): JsonSchema {
  if (objects.some(({ $ref }) => $ref)) return { type: 'object' };
  const properties: JsonSchema = {};
  for (const [name, form] of objects.flatMap((object) => Object.entries(object.properties as JsonSchema)))
    properties[name] = name in properties && !isDeepStrictEqual(properties[name], form) ? {} : form;
  return { type: 'object', properties: { ...properties, ...more } };
}

function keywordsOf(rules: Rule[]): JsonSchema {
  const parts = rules.map(
    (rule) => KEYWORDS[rule.name ?? '']?.(...((rule.constraints ?? []) as unknown[])) ?? {},
  );
  return withoutUndefined(Object.assign({}, ...parts) as JsonSchema);
}
