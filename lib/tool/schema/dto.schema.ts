import type { ValidationError } from 'class-validator';
import { isObject } from '../json.js';
import loadDtoPackages from './dto-packages.cjs';
import { dtoJsonSchema, rulesOf } from './dto-json-schema.js';
import type { Direction, DtoClass, Schema, SchemaIssue } from './schema.types.js';

export function isDto(type: unknown): type is DtoClass {
  const packages = typeof type === 'function' && type !== Object ? loadDtoPackages() : undefined;
  return packages !== undefined && rulesOf(type as DtoClass, packages).length > 0;
}

export function dtoSchema(type: DtoClass, direction: Direction): Schema {
  const packages = loadDtoPackages();
  if (!packages) {
    throw new Error(
      `the class ${type.name} needs two packages to be a schema: npm install class-validator class-transformer`,
    );
  }
  const { validator, transformer } = packages;
  return {
    json: dtoJsonSchema(type, packages, direction),
    plain: (value) => value,
    parse: async (given) => {
      if (!isObject(given)) return { issues: [{ message: 'expected an object' }] };
      const instance = transformer.plainToInstance(type, given);
      const errors = await validator.validate(instance, { whitelist: true, forbidUnknownValues: true });
      if (errors.length > 0) return { issues: errors.flatMap((error) => toIssues(error, [])) };
      return { value: direction === 'input' ? instance : transformer.instanceToPlain(instance) };
    },
  };
}

function toIssues(
  { property, constraints = {}, children = [] }: ValidationError,
  parent: string[],
): SchemaIssue[] {
  const path = property === undefined ? parent : [...parent, property];
  return [
    ...Object.values(constraints).map((message) => ({ path, message })),
    ...children.flatMap((child) => toIssues(child, path)),
  ];
}
