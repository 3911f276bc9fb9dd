import { assertMarks, isTransformed } from './dto-fields.js';
import loadDtoPackages from './dto-packages.cjs';
import { propertyNamed } from './dto.schema.js';
import type { DtoClass } from './schema.types.js';

interface DtoReader {
  read(value: unknown): unknown;
  /** The field has a `@Transform`. */
  readonly isTransformed?: boolean;
}

/** What class-transformer makes of a value for a class, or for the class's field of this name in JSON. */
export function dtoReaderOf(dto: unknown, field?: string): DtoReader | undefined {
  const isAppClass = typeof dto === 'function' && Reflect.get(globalThis, dto.name) !== dto;
  const packages = isAppClass ? loadDtoPackages() : undefined;
  if (!packages) return undefined;
  assertMarks(packages);
  const type = dto as DtoClass<Record<string, unknown>>;
  const { plainToInstance } = packages.transformer;
  if (field === undefined) return { read: (value) => plainToInstance(type, value) };
  const property = propertyNamed(field, Object.create(type.prototype as object) as object) ?? field;
  return {
    read: (value) => plainToInstance(type, { [field]: value })[property],
    isTransformed: isTransformed(type, property, packages, 'input'),
  };
}
