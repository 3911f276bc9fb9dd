import {
  Definitions,
  fieldsIn,
  isObjectSchema,
  type ListedField,
  objectWith,
} from '../../schema/json/refs.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { PathTemplate } from './route-address.js';
import type { Place, RouteParameter } from './route-parameters.js';

type Fields = Map<string, ListedField>;

/** A tool's input, taken apart. `body` is `undefined` for a request without one. */
export interface RequestParts {
  readonly path: JsonObject;
  readonly query: JsonObject;
  readonly body: unknown;
}

const PLACES = ['path', 'query', 'body'] as const;
const TEXT: JsonSchema = { type: 'string' };

/**
 * How a route's path, query and body make one flat input, and how that is taken apart again. A body that is no plain
 * object goes under `body`, and so does one that shares a name with the others. A query that does goes under `query`.
 */
export class InputLayout {
  readonly json: JsonSchema;
  /** The fields whose type is not known. */
  readonly untyped: string[] = [];
  readonly fields: Record<Place, Fields> = { path: new Map(), query: new Map(), body: new Map() };
  readonly hasBody: boolean;
  private readonly nested = new Set<Place>();
  /** Where a field goes that is not listed. Without such a place it is dropped. */
  private readonly rest?: Place;
  private readonly bodyIsObject: boolean;

  /** `given` is for an `inputSchema`: its fields' names, and the place for those that the route does not declare. */
  constructor(
    parameters: readonly RouteParameter[],
    templates: readonly PathTemplate[],
    given?: { names: readonly string[]; spare: Place },
  ) {
    const { path, query, body } = this.fields;
    const definitions = new Definitions();
    const opaque = this.collect(parameters, definitions);
    this.fitPath(templates);
    const takesAll = (place: Place): boolean => parameters.some((one) => one.place === place && !one.name);
    this.hasBody = parameters.some(({ place }) => place === 'body');
    this.bodyIsObject = !opaque || isObjectSchema(opaque);

    if (opaque || [...body.keys()].some((name) => path.has(name) || query.has(name))) this.nested.add('body');
    if ([...query.keys()].some((name) => path.has(name) || this.nested.has(name as Place)))
      this.nested.add('query');
    if (this.nested.has('query') && body.has('query')) this.nested.add('body');
    // If the given schema has the body's fields at its top level, one that is named `body` is just another field.
    const isOfBody = (name: string): boolean =>
      !path.has(name) && !query.has(name) && !this.nested.has(name as Place);
    if (this.bodyIsObject && given?.names.some(isOfBody)) this.nested.delete('body');
    const clash = [...this.nested].find((place) => path.has(place));
    if (clash)
      throw new Error(`its path parameter "${clash}" has the name of its ${clash}. Rename that parameter.`);

    const isFlat = (place: Place): boolean => !this.nested.has(place);
    const open = takesAll('body') && this.bodyIsObject ? 'body' : takesAll('query') ? 'query' : undefined;
    this.rest = given ? (this.hasBody ? 'body' : given.spare) : open;
    const under = (
      place: Place,
      fields: Fields,
      json = objectWith(fields),
    ): Iterable<[string, ListedField]> =>
      isFlat(place) ? fields : [[place, { json, required: !isObjectSchema(json) || 'required' in json }]];
    this.json = definitions.addTo(
      objectWith(new Map([...path, ...under('query', query), ...under('body', body, opaque)])),
    );
  }

  /** Takes a call's input apart into path, query and body. */
  split(input: JsonObject): RequestParts {
    const parts: Record<Place, JsonObject> = { path: {}, query: {}, body: {} };
    let whole: unknown;
    let hasFields = false;
    const put = (place: Place | undefined, name: string, value: unknown): void => {
      // As a key of a plain object, it would set the prototype.
      if (!place || name === '__proto__') return;
      parts[place][name] = value;
      hasFields ||= place === 'body';
    };
    for (const name of Object.keys(input)) {
      const value = input[name];
      if (!this.nested.has(name as Place)) put(this.placeOf(name), name, value);
      else if (isObject(value)) for (const key of Object.keys(value)) put(name as Place, key, value[key]);
      else if (name === 'body' && this.bodyIsObject && !Array.isArray(value)) put('body', name, value);
      else if (name === 'body') whole = value;
    }
    // If the body has other fields, an array named `body` is one more field, and not the whole body.
    if (whole !== undefined && hasFields && this.bodyIsObject) [parts.body.body, whole] = [whole, undefined];
    const isSent = hasFields || (this.hasBody && (this.bodyIsObject || isObject(input.body)));
    return { path: parts.path, query: parts.query, body: whole ?? (isSent ? parts.body : undefined) };
  }

  private placeOf(name: string): Place | undefined {
    return PLACES.find((place) => this.fields[place].has(name)) ?? this.rest;
  }

  /** Fills `fields`. Returns the schema of a body that has no fields to list. */
  private collect(parameters: readonly RouteParameter[], definitions: Definitions): JsonSchema | undefined {
    let opaque: JsonSchema | undefined;
    for (const { place, name, required, untyped, ...listing } of parameters) {
      const json = definitions.adopt(listing.json, name ?? place);
      const fields: Fields | undefined = name ? new Map([[name, { json, required }]]) : fieldsIn(json);
      for (const [key, field] of fields ?? []) {
        const known = this.fields[place].get(key);
        this.fields[place].set(key, known ? { ...known, json: { ...field.json, ...known.json } } : field);
      }
      // A body of no known type is most likely an object.
      if (place === 'body' && !name && !fields?.size)
        opaque = untyped.includes('') ? { ...json, type: 'object' } : json;
      if (place !== 'path')
        this.untyped.push(...untyped.map((at) => [name, at].filter(Boolean).join('.') || place));
    }
    return opaque;
  }

  /** The templates say which path fields there are, whatever the handler declares. One of unknown type is text. */
  private fitPath(templates: readonly PathTemplate[]): void {
    const { path } = this.fields;
    const declared = new Map(path);
    path.clear();
    for (const name of new Set(templates.flatMap(({ names }) => names))) {
      const json = declared.get(name)?.json ?? {};
      // A pipe may turn the text into an entity, which is then the parameter's type.
      const isScalar = ('type' in json && !isObjectSchema(json)) || 'anyOf' in json;
      const required = templates.every(({ names }) => names.includes(name));
      path.set(name, {
        json: isScalar ? json : { ...(isObjectSchema(json) ? {} : json), ...TEXT },
        required,
      });
    }
  }
}
