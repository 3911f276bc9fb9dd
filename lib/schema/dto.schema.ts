import type { ValidationError } from 'class-validator';
import loadDtoPackages from './dto-packages.cjs';
import { isObject } from '../support/json.js';
import { assertMarks, jsonNameOf, type Packages, rulesOf } from './dto-fields.js';
import { dtoJsonSchema } from './dto-json-schema.js';
import { jsonSchema } from './json.schema.js';
import type { Direction, DtoClass, Schema, SchemaIssue } from './schema.types.js';
import { zodSchemaIn } from './zod.schema.js';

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
  if (!properties) propertiesByName.set(type, (properties = readProperties(type)));
  return properties.get(name);
}

function readProperties(type: DtoClass): Map<string, string> {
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
    throw new Error(
      `the class ${type.name} needs two packages to be a schema: npm install class-validator class-transformer`,
    );
  }
  assertMarks(packages);
  return direction === 'input' ? inputDto(type, packages) : outputDto(type, packages);
}

function inputDto(type: DtoClass, packages: Packages): Schema {
  const { validator, transformer } = packages;
  const toIssues = (error: ValidationError, parent: string[] = []): SchemaIssue[] => {
    const { target, property, constraints = {}, children = [] } = error;
    const name =
      (target && jsonNameOf(target.constructor as DtoClass, property, packages, 'input')) ?? property;
    const path = name === undefined ? parent : [...parent, name];
    return [
      ...Object.values(constraints).map((message) => ({ path, message })),
      ...children.flatMap((child) => toIssues(child, path)),
    ];
  };
  return {
    json: dtoJsonSchema(type, packages, 'input'),
    plain: (value) => value,
    parse: async (given) => {
      if (!isObject(given)) return { issues: [{ message: 'expected an object' }] };
      const value = transformer.plainToInstance(type, given);
      const errors = await validator.validate(value, { whitelist: true, forbidUnknownValues: true });
      return errors.length > 0 ? { issues: errors.flatMap((error) => toIssues(error)) } : { value };
    },
  };
}

/**
 * Serializes only class instances, as a route does. A plain object may have been serialized by an interceptor
 * already.
 */
function outputDto(type: DtoClass, packages: Packages): Schema {
  const { json, parse } = jsonSchema(dtoJsonSchema(type, packages, 'output'), 'output', {
    removeAdditional: 'all',
  });
  return {
    json,
    parse: (given) => parse(given instanceof type ? packages.transformer.instanceToPlain(given) : given),
  };
}
