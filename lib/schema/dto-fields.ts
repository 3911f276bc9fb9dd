import type { TransformationType, TypeOptions } from 'class-transformer';
import type { MetadataStorage } from 'class-validator';
import type loadDtoPackages from './dto-packages.cjs';
import type { Direction, DtoClass } from './schema.types.js';

export type Packages = NonNullable<ReturnType<typeof loadDtoPackages>>;
export type Rule = ReturnType<MetadataStorage['getTargetValidationMetadatas']>[number];

export function rulesOf(type: DtoClass, { validator }: Packages): Rule[] {
  return validator.getMetadataStorage().getTargetValidationMetadatas(type, '', false, false);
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
