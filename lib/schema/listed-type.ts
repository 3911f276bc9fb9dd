import { isObject, toJsonText, withoutUndefined } from '../support/json.js';
import { DtoDocument, zodDocumentOf } from './dto-json-schema.js';
import { isTyped, untypedPaths } from './listed-keywords.js';
import type { JsonSchema } from './schema.types.js';
import { annotationsIn } from './swagger-keywords.js';
import type { AnyClass, SwaggerOptions } from './swagger-metadata.js';
import { declaredType, swaggerSchema } from './swagger-schema.js';

export type { SwaggerOptions };

export interface Listing {
  /** A document of its own: its `$ref`s start at its root. */
  readonly json: JsonSchema;
  /** The paths of the fields whose type could not be found. `''` is the value itself. */
  readonly untyped: readonly string[];
}

/** By type, and then by the options as JSON. Many routes take the same DTO, or the same kind of id. */
const listings = new WeakMap<object, Map<string, Listing>>();

/**
 * Describes a value that something else validates, from its declared type and what Swagger has been told. A `$ref`
 * finds the classes in `options.extraModels` too.
 */
export function listedType(designType: unknown, options: SwaggerOptions = {}): Listing {
  const isPlain = Object.values(options).every((option) => Object(option) !== option);
  if (typeof designType !== 'function' || !isPlain) return describe(designType, options);
  const known = listings.get(designType) ?? new Map<string, Listing>();
  const key = toJsonText(options);
  const listing = known.get(key) ?? describe(designType, options);
  listings.set(designType, known.set(key, listing));
  return listing;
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
  const hints = { fallback: designType === Array ? undefined : designType, isArray };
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

function isAppClass(type: unknown): type is AnyClass {
  return typeof type === 'function' && Reflect.get(globalThis, type.name) !== type;
}
