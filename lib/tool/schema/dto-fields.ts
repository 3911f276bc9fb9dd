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
  { marks, transformer }: Packages,
  direction: Direction,
): string | undefined {
  const way = transformer.TransformationType[direction === 'input' ? 'PLAIN_TO_CLASS' : 'CLASS_TO_PLAIN'];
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

/** Whether `@Transform` changes a property on its way out, so that its rules say nothing of the JSON. */
export function changesOnOutput(type: DtoClass, property: string, { marks, transformer }: Packages): boolean {
  return (
    marks.findTransformMetadatas(type, property, transformer.TransformationType.CLASS_TO_PLAIN).length > 0
  );
}
