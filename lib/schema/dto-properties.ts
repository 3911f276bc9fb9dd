/// <reference types="reflect-metadata" />
import type { TypeOptions } from 'class-transformer';
import {
  assertMarks,
  discriminatorOf,
  isTransformed,
  jsonNameOf,
  markedTypeOf,
  type Marks,
  type Rule,
  rulesOf,
  typedPropertiesOf,
} from './dto-fields.js';
import loadDtoPackages from './dto-packages.cjs';
import type { DtoClass } from './schema.types.js';
import {
  type AnyClass,
  attempt,
  isHiddenFromSwagger,
  swaggerFieldsOf,
  type SwaggerOptions,
} from './swagger-metadata.js';

/**
 * What a class's JSON Schema is for.
 * - `rules`: to convert and search a tool's input. It holds only what class-validator enforces.
 * - `input`: to list a tool's input. Swagger describes the fields that have a rule.
 * - `output`: to list, check and strip a tool's result. Swagger names the fields only of a class without rules.
 * - `route`: to list what a route takes, and validates itself. It has every field that is known.
 */
export type View = 'rules' | 'input' | 'output' | 'route';

/** All that the decorators of the three libraries, and the compiler, say of one property. */
export interface DtoProperty {
  readonly owner: AnyClass;
  readonly name: string;
  readonly jsonName: string;
  readonly rules: Rule[];
  readonly swagger?: SwaggerOptions;
  readonly designType: unknown;
  /** What `@Type` gives. */
  readonly markedType: unknown;
  readonly discriminator: TypeOptions['discriminator'];
  readonly isTransformed: boolean;
  /** Its value in a new instance. */
  readonly initial: unknown;
}

interface Libraries {
  readonly marks?: Marks;
  rulesOf(type: DtoClass): Rule[];
}

/** Many routes share a class, and finding its rules takes a pass over all classes that have any. */
const routeProperties = new WeakMap<AnyClass, DtoProperty[]>();
let libraries: Libraries | undefined;

/** The properties that a view lists. `undefined` if the view knows nothing of the class. */
export function propertiesOf(type: AnyClass, view: View): DtoProperty[] | undefined {
  if (view !== 'route') return readProperties(type as DtoClass, view);
  const properties = routeProperties.get(type) ?? readProperties(type as DtoClass, view);
  if (properties) routeProperties.set(type, properties);
  return properties;
}

function readProperties(type: DtoClass, view: View): DtoProperty[] | undefined {
  const { marks, rulesOf: findRules } = (libraries ??= loadLibraries());
  const allRules = findRules(type);
  const documented = swaggerFieldsOf(type);
  const names = new Set(allRules.map((rule) => rule.propertyName));
  const isByRules = view === 'rules' || (view !== 'route' && names.size > 0);
  if (!isByRules) {
    for (const name of documented.keys()) names.add(name);
    // `@Type` alone does not say that a field may go out.
    if (marks && view !== 'output') for (const name of typedPropertiesOf(type, marks)) names.add(name);
  }
  if (names.size === 0) return undefined;

  const direction = view === 'output' ? 'output' : 'input';
  const instance = (view === 'rules' ? new type() : attempt(() => new type())) ?? {};
  return [...names].flatMap((name): DtoProperty[] => {
    const swagger = documented.get(name);
    const isOneWay = swagger?.[direction === 'input' ? 'readOnly' : 'writeOnly'];
    if (!isByRules && (isOneWay || isHiddenFromSwagger(type, name))) return [];
    // A route's pipe may have been given groups.
    const exposedAs = marks ? jsonNameOf(type, name, marks, direction, view === 'route') : name;
    if (exposedAs === undefined) return [];
    const rules = allRules.filter((rule) => rule.propertyName === name);
    const mayRename = direction === 'input' && rules.length === 0 && exposedAs === name;
    return [
      {
        owner: type,
        name,
        jsonName: mayRename && typeof swagger?.name === 'string' ? swagger.name : exposedAs,
        rules,
        swagger,
        designType: Reflect.getMetadata('design:type', type.prototype as object, name),
        markedType: marks && attempt(() => markedTypeOf(type, name, marks)),
        discriminator: marks && discriminatorOf(type, name, marks),
        isTransformed: marks !== undefined && isTransformed(type, name, marks, direction),
        initial: attempt((): unknown => Reflect.get(instance, name)),
      },
    ];
  });
}

/** An app that only documents its classes may have neither package, or only class-transformer. */
function loadLibraries(): Libraries {
  const packages = loadDtoPackages();
  const marks = packages ?? loadDtoPackages.transformerAlone();
  if (marks) assertMarks(marks);
  return { marks, rulesOf: (type) => (packages ? rulesOf(type, packages) : []) };
}
