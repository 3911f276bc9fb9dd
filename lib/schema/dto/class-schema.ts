import { cached } from '../../support/collections.js';
import { attempt } from '../../support/errors.js';
import { isObject, toJson, toJsonText, withoutUndefined } from '../../support/json.js';
import { isTyped, untypedPaths } from '../json/keywords.js';
import { moveRefs } from '../json/refs.js';
import { resolve } from '../json/walk.js';
import { keepNullOf } from '../refused-nulls.js';
import type { JsonSchema } from '../schema.types.js';
import { isZod4, zodSchema, zodSchemaIn } from '../zod/zod.schema.js';
import {
  type AnyClass,
  componentNameOf,
  type DtoProperty,
  extraModelsOf,
  isAppClass,
  propertiesOf,
  type SwaggerOptions,
  type View,
} from './metadata.js';
import { describedProperty, enforcedProperty, isRequired } from './property-schema.js';
import { annotationsIn, declaredType, swaggerSchema, type SwaggerScope } from './swagger-schema.js';

/** Written out at each use, classes that share other classes would double the document with each level. */
const MAX_REPEATED_CHARACTERS = 4000;

const zodDocuments = new WeakMap<AnyClass, JsonSchema | undefined>();

/** A cache by type, and then by the options as JSON. Many routes take the same DTO, or the same kind of id. */
const listings = new WeakMap<object, Map<string, Listing>>();

/** The JSON Schema of one of a route's parameters. */
export interface Listing {
  /** A document of its own: its `$ref`s start at its root. */
  readonly json: JsonSchema;
  /** The paths of the fields whose type could not be found. `''` is the value itself. */
  readonly untyped: readonly string[];
}

/** Lists a tool's DTO as JSON Schema. A rule with no keyword is not listed, but still enforced. */
export function dtoJsonSchema(root: AnyClass, view: Exclude<View, 'route'>): JsonSchema {
  const document = new DtoDocument(view, root);
  return document.complete(document.describeKnownClass(root));
}

/** Lists a value that something else validates, by its type and Swagger. A `$ref` finds `options.extraModels` too. */
export function listedType(designType: unknown, options: SwaggerOptions = {}): Listing {
  const isPlain = Object.values(options).every((option) => Object(option) !== option);
  if (typeof designType !== 'function' || !isPlain) return describe(designType, options);
  const byOptions = cached(listings, designType, () => new Map<string, Listing>());
  return cached(byOptions, toJsonText(options), () => describe(designType, options));
}

function describe(designType: unknown, given: SwaggerOptions): Listing {
  const options = withOwnSchema(given);
  const { type, depth } = declaredType(options);
  const isArray = designType === Array;
  const subject = depth === 0 && !isArray && !given.schema ? (type ?? designType) : undefined;
  const dto = isAppClass(subject) ? subject : undefined;
  const ofZod = dto && zodDocumentOf(dto);
  if (ofZod && !ofZod.$ref) return { json: { ...ofZod, ...annotationsIn(options) }, untyped: [] };

  const document = new DtoDocument('route');
  document.addModels([designType, declaredType(given).type, given.extraModels].flat());
  const hints = { fallback: isArray ? undefined : designType, isArray };
  const json = document.complete(
    swaggerSchema(dto ? { ...options, nullable: false } : options, document, hints),
  );
  if (dto && !isTyped(json)) return { json: { type: 'object', properties: {}, ...json }, untyped: [''] };
  return { json, untyped: untypedPaths(json) };
}

/** Lays the `schema` option over the others. */
function withOwnSchema({ schema, ...options }: SwaggerOptions): SwaggerOptions {
  if (!isObject(schema)) return options;
  const { type, enum: values } = options;
  // Under `@ApiBody`, `type` is `String` by default. A name such as 'integer' comes from a pipe, which has the last word.
  const ofPipe = withoutUndefined({ type: typeof type === 'string' ? type : undefined, enum: values });
  const saysType = isTyped(schema) || schema.properties !== undefined;
  return {
    ...options,
    ...(saysType && { type: undefined }),
    ...schema,
    ...(schema.type !== 'array' && ofPipe),
  };
}

/** The JSON Schema of a class that nestjs-zod has made, if Zod can give one. */
function zodDocumentOf(type: AnyClass): JsonSchema | undefined {
  const schema = zodSchemaIn(type);
  if (!isZod4(schema)) return undefined;
  return cached(zodDocuments, type, () => attempt(() => zodSchema(schema, 'input').json));
}

/** Builds one JSON Schema document. Each class is written out in place, unless it contains itself and needs `$defs`. */
class DtoDocument implements SwaggerScope {
  readonly isOutput: boolean;
  private readonly $defs: Record<string, JsonSchema> = {};
  private readonly names = new Map<AnyClass, string>();
  private readonly open = new Set<AnyClass>();
  private readonly built = new Map<AnyClass, JsonSchema>();
  private readonly models = new Set<AnyClass>();

  /** `root` is the class that the document itself describes. */
  constructor(
    private readonly view: View,
    private readonly root?: AnyClass,
  ) {
    this.isOutput = view === 'output';
  }

  /** Gives `{}` for a class of which nothing is known, since its JSON may be anything, as that of an `ObjectId` is. */
  describeClass(type: AnyClass): JsonSchema {
    // A result's subtypes are merged in order to strip them, which a `$ref` would prevent.
    return this.schemaOf(type, !this.isOutput);
  }

  /** Like `describeClass`, for a class whose values are checked by the schema. Throws if its fields are not known. */
  describeKnownClass(type: AnyClass): JsonSchema {
    const schema = this.schemaOf(type, false);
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

  /** Adds the `$defs`. If the root is only a `$ref` to a class, that class is written out in its place. */
  complete(schema: JsonSchema): JsonSchema {
    const { $defs } = this;
    const { $ref, ...rest }: JsonSchema = Object.keys($defs).length > 0 ? { ...schema, $defs } : schema;
    return typeof $ref === 'string' ? { ...(resolve($ref, rest) as JsonSchema), ...rest } : rest;
  }

  private build(type: AnyClass): JsonSchema {
    const ofZod = this.view === 'route' || this.view === 'input' ? zodDocumentOf(type) : undefined;
    if (ofZod) return this.embed(type, ofZod);
    const fields = propertiesOf(type, this.view);
    if (!fields) return {};
    this.addModels([type, ...fields.flatMap(({ transformType, designType }) => [transformType, designType])]);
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
      : this.listProperty(field);
  }

  private listProperty(field: DtoProperty): JsonSchema {
    const schema = describedProperty(field, this.view, this);
    // The compiler records a union such as `string | null` as `Object`.
    return (field.designType ?? Object) === Object ? keepNullOf(schema) : schema;
  }

  /** With `mayShare`, a large class is written out once, and referred to from then on. */
  private schemaOf(type: AnyClass, mayShare: boolean): JsonSchema {
    if (this.open.has(type)) return this.referenceTo(type);
    const known = this.built.get(type);
    this.open.add(type);
    const schema = known ?? this.build(type);
    this.open.delete(type);
    this.built.set(type, schema);
    const isShared = known && mayShare && JSON.stringify(known).length > MAX_REPEATED_CHARACTERS;
    if (!this.names.has(type) && !isShared) return schema;
    this.$defs[this.nameOf(type)] = schema;
    return this.referenceTo(type);
  }

  /** Takes in a document that another library has made for a class, and keeps its `$ref`s pointing into it. */
  private embed(type: AnyClass, document: JsonSchema): JsonSchema {
    const copy = toJson(document) as JsonSchema;
    moveRefs(copy, (reference) => {
      // Naming the class makes `schemaOf` put it into `$defs`.
      const { $ref } = this.referenceTo(type);
      return reference.replace(/^#/, () => $ref);
    });
    return copy;
  }

  private referenceTo(type: AnyClass): { $ref: string } {
    return { $ref: type === this.root ? '#' : `#/$defs/${this.nameOf(type)}` };
  }

  private nameOf(type: AnyClass): string {
    return cached(this.names, type, () => {
      const stem = type.name.replace(/[^\w$]/g, '_') || 'Class';
      const taken = new Set(this.names.values());
      let name = stem;
      for (let count = 2; taken.has(name); count++) name = `${stem}${count}`;
      return name;
    });
  }
}
