import { type HandlerParameter, hintsOf, type Route, swaggerMetadata } from '../../nest/controller-route.js';
import { holdsFiles, type Place, type Serialization } from '../../rest/http-operation.js';
import { listedType, type Listing } from '../../schema/dto/class-schema.js';
import { isAppClass, type SwaggerOptions } from '../../schema/dto/metadata.js';
import { fieldsIn } from '../../schema/json/refs.js';
import { valueSchemaOf } from '../../schema/schema.js';
import { withErrorPrefix } from '../../support/errors.js';
import { withoutUndefined } from '../../support/json.js';

const PLACES: readonly string[] = ['path', 'query', 'header', 'body'];

/** A part of a request that a route reads: one named value, or without a name all of its place. */
export interface RouteParameter extends Listing {
  readonly place: Place;
  readonly name?: string;
  readonly required: boolean;
  /** How Swagger says that it is written. */
  readonly serialization?: Serialization;
  /** As the handler declares it. */
  readonly type: unknown;
  readonly pipes: readonly unknown[];
  /** The `schema` option of the parameter's decorator, from Nest 12 on. */
  readonly schema?: unknown;
  /** Whether a parameter of the handler gets it. If not, it is known only from Swagger's decorators. */
  readonly isRead?: boolean;
}

/** What `@ApiParam`, `@ApiQuery`, `@ApiHeader` and `@ApiBody` store. */
type Documented = SwaggerOptions &
  Serialization & { in: string; name?: string; content?: Record<string, { schema?: unknown }> };

/** What Swagger's decorators have stored under a name, on a route and then on its controller. */
export function documentedOn<Item>({ handler, type }: Route, name: string): Item[] {
  return [handler, type].flatMap((target) => swaggerMetadata<Item[]>(name, target) ?? []);
}

/** What a route takes, by its parameter decorators and by what Swagger has been told. */
export function parametersOf(route: Route, declared: readonly HandlerParameter[]): RouteParameter[] {
  const documented = ['apiParameters', 'apiHeaders']
    .flatMap((name) => documentedOn<Documented>(route, name))
    .filter((one) => PLACES.includes(one.in));
  const extraModels = documentedOn(route, 'apiExtraModels');
  const read = declared.filter(hasPlace).flatMap(({ place, index, type, data, pipes = [], schema }) => {
    const name = typeof data === 'string' && data ? data : undefined;
    const notes = documented.find((one) => describes(one, place, name));
    const options = merged(hintsOf(pipes), notes, extraModels);
    const listing = withErrorPrefix(`parameter ${index + 1}`, () => listingOf(type, options, schema));
    const required = listing.required ?? options.required === true;
    const how = serializationOf(notes);
    // A handler that takes a list or an object by its name would get neither one text nor the object's fields.
    const takesStructure =
      how?.style === 'form' &&
      !how.contentType &&
      (how.explode !== false || (type === Array && pipes.length === 0));
    const serialization = takesStructure ? undefined : how;
    const parameter: RouteParameter = {
      ...listing,
      place,
      name,
      required,
      serialization,
      type,
      pipes,
      schema,
      isRead: true,
    };
    // The `@ApiBody` of an upload often has only the file, and the DTO has the other fields.
    const hasBoth = place === 'body' && !name && !schema && notes && notes.type !== type && isAppClass(type);
    return hasBoth && [...(fieldsIn(listing.json)?.values() ?? [])].some(holdsFiles)
      ? [parameter, { ...parameter, ...listedType(type) }]
      : parameter;
  });

  // What only Swagger knows of, since the route reads it from `@Req()` or from a whole `@Query()`.
  const unread = documented
    .filter((one) => !read.some(({ place, name }) => describes(one, place, name)))
    .map((one): RouteParameter => {
      const listing = listedType(undefined, merged({}, one, extraModels));
      const where = { place: one.in as Place, name: one.name || undefined };
      const serialization = serializationOf(one);
      return {
        ...listing,
        ...where,
        required: one.required === true,
        serialization,
        type: one.type,
        pipes: [],
      };
    });
  return [...read, ...unread];
}

function hasPlace(parameter: HandlerParameter): parameter is HandlerParameter & { place: Place } {
  return PLACES.includes(parameter.place);
}

function describes(notes: Documented, place: Place, name = ''): boolean {
  const own = notes.name ?? '';
  return notes.in === place && (place === 'header' ? own.toLowerCase() === name.toLowerCase() : own === name);
}

function serializationOf(
  { in: place, style, explode, content = {} }: Documented = { in: '' },
): Serialization | undefined {
  const [contentType] = Object.keys(content);
  if (place === 'body' || (style ?? explode ?? contentType) === undefined) return undefined;
  return withoutUndefined({ style: style ?? (place === 'query' ? 'form' : undefined), explode, contentType });
}

/** Merges what pipes and Swagger say of a parameter. The pipes win, since they are what refuses a value. */
function merged(
  hints: SwaggerOptions,
  notes: Documented | undefined,
  extraModels: unknown[],
): SwaggerOptions {
  const { in: place, name: _name, content, ...options }: Documented = withoutUndefined(notes ?? { in: '' });
  if (extraModels.length > 0) options.extraModels = extraModels;
  if (content) options.schema = Object.values(content)[0]?.schema;
  // `@ApiBody` stores `String` when it is given no type, and `isArray` only when it is given one.
  if (place === 'body' && options.type === String && options.isArray === undefined) delete options.type;
  const itemsAreUnknown = hints.isArray && hints.type === Object && options.type;
  return { ...options, ...withoutUndefined(hints), ...(itemsAreUnknown ? { type: options.type } : {}) };
}

function listingOf(
  type: unknown,
  options: SwaggerOptions,
  schema: unknown,
): Listing & { required?: boolean } {
  if (!schema) return listedType(type, options);
  const { json, optional } = valueSchemaOf(schema);
  return {
    json: withoutUndefined({ description: options.description, ...json }),
    untyped: [],
    required: !optional,
  };
}
