import type { TransformationType, TypeOptions } from 'class-transformer';
import type { MetadataStorage } from 'class-validator';
import { assertInternal, assertMethods } from '../support/internals.js';
import type loadDtoPackages from './dto-packages.cjs';
import type { Direction, DtoClass } from './schema.types.js';

type Loaded = NonNullable<ReturnType<typeof loadDtoPackages>>;
export type Packages = Loaded & { marks: NonNullable<Loaded['marks']> };
export type Rule = ReturnType<MetadataStorage['getTargetValidationMetadatas']>[number];

const STORAGE = 'defaultMetadataStorage of class-transformer/cjs/storage';
const MARK_READERS = [
  'getExcludedProperties',
  'getExposedProperties',
  'getStrategy',
  'findExposeMetadata',
  'findTypeMetadata',
  'findTransformMetadatas',
];

class Probe {}

/** Tries the storage out. One that the decorators do not write to would show the fields that `@Exclude` hides. */
export function assertMarks(packages: Loaded): asserts packages is Packages {
  const { marks, transformer } = packages;
  assertInternal(marks, 'class-transformer', STORAGE);
  assertMethods(marks, 'class-transformer', 'MetadataStorage', MARK_READERS);
  transformer.Exclude()(Probe);
  assertInternal(marks.getStrategy(Probe) === 'excludeAll', 'class-transformer', STORAGE);
}

export function rulesOf(type: DtoClass, { validator }: Loaded): Rule[] {
  const storage = validator.getMetadataStorage();
  assertMethods(storage, 'class-validator', 'MetadataStorage', ['getTargetValidationMetadatas']);
  return storage.getTargetValidationMetadatas(type, '', false, false);
}

/** A property's name in JSON, or `undefined` if `@Exclude` or `@Expose` keeps it out. */
export function jsonNameOf(
  type: DtoClass,
  property: string,
  packages: Packages,
  direction: Direction,
): string | undefined {
  const { marks } = packages;
  const way = wayOf(direction, packages);
  if (marks.getExcludedProperties(type, way).includes(property)) return undefined;
  if (marks.getStrategy(type) === 'excludeAll' && !marks.getExposedProperties(type, way).includes(property))
    return undefined;
  const { name = property, groups = [] } = marks.findExposeMetadata(type, property)?.options ?? {};
  return groups.length > 0 ? undefined : name;
}

export function nestedClassOf(type: DtoClass, property: string, { marks }: Packages): DtoClass {
  const mark = marks.findTypeMetadata(type, property);
  const nested: unknown =
    mark?.typeFunction?.({ newObject: {}, object: {}, property }) ?? mark?.reflectedType;
  if (typeof nested === 'function' && nested !== Object && nested !== Array) return nested as DtoClass;
  throw new Error(
    `the field "${property}" of ${type.name} has @ValidateNested but no class. Add @Type(() => ItsClass).`,
  );
}

export function discriminatorOf(
  type: DtoClass,
  property: string,
  { marks }: Packages,
): TypeOptions['discriminator'] {
  return marks.findTypeMetadata(type, property)?.options?.discriminator;
}

/** Whether `@Transform` changes a property on its way in, or out. */
export function isTransformed(
  type: DtoClass,
  property: string,
  packages: Packages,
  direction: Direction,
): boolean {
  return packages.marks.findTransformMetadatas(type, property, wayOf(direction, packages)).length > 0;
}

function wayOf(direction: Direction, { transformer }: Packages): TransformationType {
  return transformer.TransformationType[direction === 'input' ? 'PLAIN_TO_CLASS' : 'CLASS_TO_PLAIN'];
}
