import {
  type HandlerParameter,
  handlerParametersOf,
  hintsOf,
  type Route,
  swaggerMetadata,
} from '../../nest/controller-route.js';
import { listedType, type Listing } from '../../schema/dto/class-schema.js';
import type { SwaggerOptions } from '../../schema/dto/metadata.js';
import { valueSchemaOf } from '../../schema/schema.js';
import { withErrorPrefix } from '../../support/errors.js';
import { withoutUndefined } from '../../support/json.js';

export type Place = 'path' | 'query' | 'body';

/** A part of a request that a route reads: one named value, or without a name all of its place. */
export interface RouteParameter extends Listing {
  readonly place: Place;
  readonly name?: string;
  readonly required: boolean;
  /** As the handler declares it. */
  readonly type: unknown;
  readonly pipes: readonly unknown[];
  /** The `schema` option of the parameter's decorator, from Nest 12 on. */
  readonly schema?: unknown;
  /** Whether a parameter of the handler gets it. If not, it is known only from Swagger's decorators. */
  readonly isRead?: boolean;
}

/** What `@ApiParam`, `@ApiQuery` and `@ApiBody` store. */
type Documented = SwaggerOptions & { in: string; name?: string };

/** What a route takes, by its parameter decorators and by what Swagger has been told. Throws for an upload. */
export function parametersOf(route: Route): RouteParameter[] {
  const { type, handler } = route;
  const consumes = swaggerMetadata<string[]>('apiConsumes', handler) ?? [];
  const takesOnlyForms = consumes.length > 0 && consumes.every((one) => one.startsWith('multipart/'));
  const declared = handlerParametersOf(route);
  if (takesOnlyForms || !declared.every(isNoUpload))
    throw new Error(
      'it takes an upload, and the arguments of a tool are JSON. Write a @Tool that takes the content or a URL.',
    );
  const listed = <Item>(name: string): Item[] =>
    [handler, type].flatMap((target) => swaggerMetadata<Item[]>(name, target) ?? []);
  const documented = listed<Documented>('apiParameters').filter((one) =>
    ['path', 'query', 'body'].includes(one.in),
  );
  const extraModels = listed('apiExtraModels');
  const read = declared.map(({ place, index, type, data, pipes = [], schema }): RouteParameter => {
    const name = typeof data === 'string' && data ? data : undefined;
    const notes = documented.find((one) => one.in === place && (one.name || undefined) === name);
    const options = merged(hintsOf(pipes), notes, extraModels);
    const listing = withErrorPrefix(`parameter ${index + 1}`, () => listingOf(type, options, schema));
    const required = listing.required ?? options.required === true;
    return { ...listing, place, name, required, type, pipes, schema, isRead: true };
  });

  // What only Swagger knows of, since the route reads it from `@Req()` or from a whole `@Query()`.
  const unread = documented
    .filter((one) => !read.some(({ place, name }) => one.in === place && (one.name || undefined) === name))
    .map((one): RouteParameter => {
      const listing = listedType(undefined, merged({}, one, extraModels));
      const where = { place: one.in as Place, name: one.name || undefined };
      return { ...listing, ...where, required: one.required === true, type: one.type, pipes: [] };
    });
  return [...read, ...unread];
}

function isNoUpload(parameter: HandlerParameter): parameter is HandlerParameter & { place: Place } {
  return parameter.place !== 'upload';
}

/** Merges what pipes and Swagger say of a parameter. The pipes win, since they are what refuses a value. */
function merged(
  hints: SwaggerOptions,
  notes: Documented | undefined,
  extraModels: unknown[],
): SwaggerOptions {
  const { in: place, name: _name, ...options } = withoutUndefined(notes ?? { in: '' });
  if (extraModels.length > 0) options.extraModels = extraModels;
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
