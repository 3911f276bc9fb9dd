import type { ValidationError } from 'class-validator';
import { isObject } from '../support/json.js';
import { assertMarks, jsonNameOf, type Packages, rulesOf } from './dto-fields.js';
import { dtoJsonSchema } from './dto-json-schema.js';
import { assertExecutor, hasTooManyKeys, MAX_KEYS, validateWithLimit } from './dto-limits.js';
import loadDtoPackages from './dto-packages.cjs';
import { earlyRefusal } from './early-refusal.js';
import { jsonSchema } from './json.schema.js';
import { untypedPaths } from './listed-keywords.js';
import { isLarge, MAX_COLLECTED_ISSUES } from './schema-issues.js';
import type { Direction, DtoClass, Parsed, Schema, SchemaIssue } from './schema.types.js';
import { swaggerFieldsOf } from './swagger-metadata.js';
import { zodSchemaIn } from './zod.schema.js';

const VALIDATOR_OPTIONS = { whitelist: true, forbidUnknownValues: true };
const TOO_MANY_KEYS = `has too many keys: an object may have ${MAX_KEYS}, and fewer if there are several large ones`;

/** A cache, since `propertyNamed` runs for each unknown field that a caller sends. */
const propertiesByName = new WeakMap<DtoClass, Map<string, string>>();

export function isDto(type: unknown): type is DtoClass {
  if (zodSchemaIn(type)) return true;
  const packages = typeof type === 'function' && type !== Object ? loadDtoPackages() : undefined;
  return packages !== undefined && rulesOf(type as DtoClass, packages).length > 0;
}

/** Finds the DTO's validated property for a JSON field name. The two differ when `@Expose` renames the property. */
export function propertyNamed(name: string, dto: object): string | undefined {
  const type = (Reflect.getPrototypeOf(dto)?.constructor ?? Object) as DtoClass;
  let properties = propertiesByName.get(type);
  if (!properties) propertiesByName.set(type, (properties = readJsonNames(type)));
  return properties.get(name);
}

function readJsonNames(type: DtoClass): Map<string, string> {
  const properties = new Map<string, string>();
  const packages = loadDtoPackages();
  if (!packages) return properties;
  assertMarks(packages);
  for (const { propertyName } of rulesOf(type, packages)) {
    const name = jsonNameOf(type, propertyName, packages, 'input');
    if (name !== undefined && !properties.has(name)) properties.set(name, propertyName);
  }
  return properties;
}

export function dtoSchema(type: DtoClass, direction: Direction): Schema {
  const packages = loadDtoPackages();
  if (!packages) {
    if (direction === 'output' && swaggerFieldsOf(type).size > 0)
      return outputDto(type, loadDtoPackages.transformerAlone());
    throw new Error(
      `the class ${type.name} needs two packages to be a schema: npm install class-validator class-transformer`,
    );
  }
  assertMarks(packages);
  return direction === 'input' ? inputDto(type, packages) : outputDto(type, packages);
}

function inputDto(type: DtoClass, packages: Packages): Schema {
  assertExecutor(packages);
  // What only Swagger says is not enforced, so no value may be converted or refused by it.
  const enforced = dtoJsonSchema(type, 'rules');
  const json = dtoJsonSchema(type, 'input');
  // Making instances of a million items takes seconds, before the first of them is validated.
  const findEarly = earlyRefusal(enforced, (excerpt) => build(excerpt, true));

  async function build(given: unknown, isLimited: boolean): Promise<Parsed> {
    const value = packages.transformer.plainToInstance(type, given);
    const errors = await (isLimited
      ? validateWithLimit(value, VALIDATOR_OPTIONS, packages)
      : packages.validator.validate(value, VALIDATOR_OPTIONS));
    if (errors.length === 0) return { value };
    const issues: SchemaIssue[] = [];
    collectIssues(errors, [], packages, issues);
    return { issues };
  }

  async function buildLarge(given: unknown): Promise<Parsed> {
    const issues = await findEarly(given);
    if (issues.length > 0) return { issues };
    return hasTooManyKeys(given, enforced) ? { issues: [{ message: TOO_MANY_KEYS }] } : build(given, true);
  }

  return {
    json,
    enforced,
    untyped: untypedPaths(json),
    plain: (value) => value,
    parse: (given) => {
      if (!isObject(given)) return { issues: [{ message: 'expected an object' }] };
      return isLarge(given) ? buildLarge(given) : build(given, false);
    },
  };
}

function collectIssues(
  errors: ValidationError[],
  parent: string[],
  packages: Packages,
  found: SchemaIssue[],
): void {
  for (const { target, property, constraints = {}, children = [] } of errors) {
    if (found.length >= MAX_COLLECTED_ISSUES) return;
    const name =
      (target && jsonNameOf(target.constructor as DtoClass, property, packages, 'input')) ?? property;
    const path = name === undefined ? parent : [...parent, name];
    for (const message of Object.values(constraints)) found.push({ path, message });
    collectIssues(children, path, packages, found);
  }
}

/**
 * Serializes only class instances, as a route does. A plain object may have been serialized by an interceptor
 * already.
 */
function outputDto(type: DtoClass, packages?: Pick<Packages, 'transformer'>): Schema {
  const { json, parse } = jsonSchema(dtoJsonSchema(type, 'output'), 'output', {
    removeAdditional: 'all',
  });
  return {
    json,
    isExact: true,
    serializes: type,
    parse: (given) =>
      parse(packages && given instanceof type ? packages.transformer.instanceToPlain(given) : given),
  };
}
