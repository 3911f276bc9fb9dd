import { ClassDefinitions } from './class-definitions.js';
import { type DtoProperty, propertiesOf, type View } from './dto-properties.js';
import { describedProperty, enforcedProperty, isRequired } from './dto-property-schema.js';
import { resolve } from './json/walk.js';
import type { JsonSchema } from './schema.types.js';
import { type AnyClass, attempt, componentNameOf, extraModelsOf } from './swagger-metadata.js';
import type { SwaggerScope } from './swagger-schema.js';
import { isZod4, zodSchema, zodSchemaIn } from './zod.schema.js';

const zodDocuments = new WeakMap<AnyClass, JsonSchema | undefined>();

/** Lists a tool's DTO as JSON Schema. A rule with no keyword is not listed, but still enforced. */
export function dtoJsonSchema(root: AnyClass, view: Exclude<View, 'route'>): JsonSchema {
  const document = new DtoDocument(view, root);
  return document.complete(document.describeKnownClass(root));
}

/** The JSON Schema of a class that nestjs-zod has made, if Zod can give one. */
export function zodDocumentOf(type: AnyClass): JsonSchema | undefined {
  const schema = zodSchemaIn(type);
  if (!isZod4(schema)) return undefined;
  if (!zodDocuments.has(type))
    zodDocuments.set(
      type,
      attempt(() => zodSchema(schema, 'input').json),
    );
  return zodDocuments.get(type);
}

/** One JSON Schema in the making, with the classes that it comes across. */
export class DtoDocument implements SwaggerScope {
  readonly isOutput: boolean;
  private readonly definitions: ClassDefinitions;
  private readonly models = new Set<AnyClass>();

  constructor(
    readonly view: View,
    root?: AnyClass,
  ) {
    this.isOutput = view === 'output';
    this.definitions = new ClassDefinitions(root);
  }

  /** Gives `{}` for a class of which nothing is known, since its JSON may be anything, as that of an `ObjectId` is. */
  describeClass(type: AnyClass): JsonSchema {
    // A result's subtypes are merged in order to strip them, which a `$ref` would prevent.
    return this.definitions.schemaOf(type, () => this.build(type), !this.isOutput);
  }

  /** For a class that has to be checked, which cannot be done without its fields. */
  describeKnownClass(type: AnyClass): JsonSchema {
    const schema = this.definitions.schemaOf(type, () => this.build(type), false);
    if (schema.type || schema.$ref) return schema;
    const orSwagger = this.isOutput ? ' or @ApiProperty()' : '';
    throw new Error(
      `the class ${type.name} has no class-validator rules. Decorate its fields, as in @IsString()${orSwagger}.`,
    );
  }

  /** Makes classes, and those in their `@ApiExtraModels`, known to `classNamed`. */
  addModels(candidates: unknown[]): void {
    for (const type of candidates) {
      if (typeof type !== 'function' || this.models.has(type)) continue;
      this.models.add(type);
      this.addModels(extraModelsOf(type));
    }
  }

  classNamed(component: string): AnyClass | undefined {
    return [...this.models].findLast((type) => componentNameOf(type) === component);
  }

  /** Adds the `$defs`, and writes out a class that the root would only refer to. */
  complete(schema: JsonSchema): JsonSchema {
    const { $ref, ...rest } = this.definitions.addTo(schema);
    return typeof $ref === 'string' ? { ...(resolve($ref, rest) as JsonSchema), ...rest } : rest;
  }

  private build(type: AnyClass): JsonSchema {
    const ofZod = this.view === 'route' || this.view === 'input' ? zodDocumentOf(type) : undefined;
    if (ofZod) return this.definitions.embed(type, ofZod);
    const fields = propertiesOf(type, this.view);
    if (!fields) return {};
    this.addModels([type, ...fields.flatMap(({ markedType, designType }) => [markedType, designType])]);
    const properties = Object.fromEntries(
      fields.map((field) => [field.jsonName, this.describeProperty(field)]),
    );
    const required = new Set(
      fields.filter((field) => isRequired(field, this.view)).map((field) => field.jsonName),
    );
    return { type: 'object', properties, ...(required.size > 0 && { required: [...required] }) };
  }

  private describeProperty(field: DtoProperty): JsonSchema {
    return this.view === 'rules' || (this.isOutput && field.rules.length > 0)
      ? enforcedProperty(field, this.view, (type) => this.describeKnownClass(type))
      : describedProperty(field, this.view, this);
  }
}
