import loadDtoPackages from './dto-packages.cjs';
import { assertMarks, isTransformed } from './dto-fields.js';
import { propertyNamed } from './dto.schema.js';
import type { DtoClass } from './schema.types.js';

/** If a DTO has a `@Transform` for the field of this name in JSON: a function that runs it on a value. */
export function fieldTransformOf(dto: unknown, name: string): ((value: unknown) => unknown) | undefined {
  const packages = typeof dto === 'function' ? loadDtoPackages() : undefined;
  if (!packages) return undefined;
  assertMarks(packages);
  const type = dto as DtoClass<Record<string, unknown>>;
  const property = propertyNamed(name, Object.create(type.prototype as object) as object) ?? name;
  if (!isTransformed(type, property, packages, 'input')) return undefined;
  return (value) => packages.transformer.plainToInstance(type, { [name]: value })[property];
}
