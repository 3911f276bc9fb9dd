import type { TransformationType, TypeOptions } from 'class-transformer';
import type { MetadataStorage } from 'class-validator';
import { assertInternal, assertMethods } from '../support/errors.js';
import type loadDtoPackages from './dto-packages.cjs';
import type { Direction, DtoClass } from './schema.types.js';
import { lineageOf } from './swagger-metadata.js';

type Loaded = NonNullable<ReturnType<typeof loadDtoPackages>>;
export type Packages = Loaded & { marks: NonNullable<Loaded['marks']> };
/** class-transformer, which is all that it takes to read its decorators. */
export type Marks = Pick<Packages, 'marks' | 'transformer'>;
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
export function assertMarks<Given extends Pick<Loaded, 'marks' | 'transformer'>>(
  packages: Given,
): asserts packages is Given & Marks {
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
  packages: Marks,
  direction: Direction,
  inAnyGroup = false,
): string | undefined {
  const { marks } = packages;
  const way = wayOf(direction, packages);
  if (marks.getExcludedProperties(type, way).includes(property)) return undefined;
  if (marks.getStrategy(type) === 'excludeAll' && !marks.getExposedProperties(type, way).includes(property))
    return undefined;
  const { name = property, groups = [] } = marks.findExposeMetadata(type, property)?.options ?? {};
  return groups.length > 0 && !inAnyGroup ? undefined : name;
}

/** The class that `@Type` gives a property. */
export function markedTypeOf(type: DtoClass, property: string, { marks }: Marks): unknown {
  const mark = marks.findTypeMetadata(type, property);
  return mark?.typeFunction?.({ newObject: {}, object: {}, property }) ?? mark?.reflectedType;
}

/** The properties that have `@Type`. The storage has no method that lists them. */
export function typedPropertiesOf(type: DtoClass, { marks }: Marks): string[] {
  const byClass = Reflect.get(marks, '_typeMetadatas') as Map<unknown, Map<string, unknown>> | undefined;
  assertInternal(typeof byClass?.get === 'function', 'class-transformer', 'MetadataStorage._typeMetadatas');
  return lineageOf(type).flatMap((level) => [...(byClass.get(level)?.keys() ?? [])]);
}

export function discriminatorOf(
  type: DtoClass,
  property: string,
  { marks }: Marks,
): TypeOptions['discriminator'] {
  return marks.findTypeMetadata(type, property)?.options?.discriminator;
}

/** Whether `@Transform` changes a property on its way in, or out. */
export function isTransformed(
  type: DtoClass,
  property: string,
  packages: Marks,
  direction: Direction,
): boolean {
  return packages.marks.findTransformMetadatas(type, property, wayOf(direction, packages)).length > 0;
}

function wayOf(direction: Direction, { transformer }: Marks): TransformationType {
  return transformer.TransformationType[direction === 'input' ? 'PLAIN_TO_CLASS' : 'CLASS_TO_PLAIN'];
}
