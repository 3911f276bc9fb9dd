import { isObjectSchema, type ListedField, objectWith } from '../schema/json/refs.js';
import type { JsonSchema, SchemaIssue } from '../schema/schema.types.js';
import { isObject, type JsonObject, withoutUndefined } from '../support/json.js';
import { holdsFiles, type HttpOperation, isFile, kindOf, type Place } from './http-operation.js';

/** A tool's input, taken apart. `body` is `undefined` for a request without one. */
export type RequestParts = Readonly<Record<Exclude<Place, 'body'>, JsonObject>> & { readonly body: unknown };

const PLACES = ['path', 'header', 'query', 'body'] as const;

const FILE: JsonSchema = {
  type: 'object',
  description: 'A file. Give its name, and exactly one of text, base64 and result.',
  properties: {
    name: { type: 'string', description: 'Such as report.csv' },
    type: { type: 'string', description: 'Its media type, if its name does not tell.' },
    text: { type: 'string' },
    base64: { type: 'string' },
    result: { type: 'string', description: 'The id of a file or a result that a tool has kept.' },
  },
};

/**
 * How the parts of a request make one flat input, and how that is taken apart again. A body that is no plain object
 * goes under `body`, and so does one that shares a name with the others. A query that does goes under `query`.
 */
export class InputLayout {
  readonly json: JsonSchema;
  /** The places that have a key of their own. */
  readonly nested = new Set<string>();
  private readonly bodyIsObject: boolean;

  /** `given` has the names in an `inputSchema` that is listed in place of `json`. */
  constructor(
    private readonly operation: HttpOperation,
    given?: readonly string[],
  ) {
    const { fields, body: { whole, mediaType = '', isOptional } = {}, $defs } = operation;
    const { path, header, query, body } = fields;
    const { nested } = this;
    this.bodyIsObject = !whole || isObjectSchema(whole);

    const isOutside = (name: string): boolean => path.has(name) || header.has(name);
    if (whole || [...body.keys()].some((name) => isOutside(name) || query.has(name))) nested.add('body');
    if ([...query.keys()].some((name) => isOutside(name) || nested.has(name))) nested.add('query');
    if (nested.has('query') && body.has('query')) nested.add('body');
    // If the given schema has the body's fields at its top level, one that is named `body` is just another field.
    const isOfBody = (name: string): boolean => !isOutside(name) && !query.has(name) && !nested.has(name);
    if (this.bodyIsObject && given?.some(isOfBody)) nested.delete('body');
    const clash = [...nested, ...header.keys()].find((name) => path.has(name));
    if (clash) {
      const other = header.has(clash) ? 'header' : clash;
      throw new Error(`its path parameter "${clash}" has the name of its ${other}. Rename that parameter.`);
    }

    const under = (
      place: Place,
      listed: Iterable<[string, ListedField]>,
      json = objectWith(listed),
    ): Iterable<[string, ListedField]> => {
      const isNeeded = isObjectSchema(json)
        ? 'required' in json || (whole !== undefined && isFile(whole))
        : true;
      const required = isNeeded && !(place === 'body' && isOptional);
      return nested.has(place) ? [[place, { json, required }]] : listed;
    };
    const takesFiles = kindOf(mediaType) === 'multipart';
    const bodyFields = [...body].map(([name, field]): [string, ListedField] => [
      name,
      takesFiles && holdsFiles(field) ? { ...field, json: asFileArgument(field.json) } : field,
    ]);
    const listed = [
      ...path,
      ...header,
      ...under('query', query),
      ...under('body', bodyFields, whole && isFile(whole) ? asFileArgument(whole) : whole),
    ];
    this.json = withoutUndefined({ ...objectWith(listed), $defs });
  }

  /** The arguments that the request has no place for. Dropped in silence, one could change what a call does. */
  unlistedIn(input: JsonObject, listedNames?: readonly string[]): SchemaIssue[] {
    const { fields, open, body } = this.operation;
    const issues: SchemaIssue[] = [];
    for (const name in input) {
      const value = input[name];
      if (value === undefined) continue;
      if (!this.nested.has(name)) {
        const place = this.placeOf(name);
        if (!place) issues.push(unlisted([name], listedNames ?? Object.keys(this.json.properties as object)));
        else if (this.nested.has(place) && Object.hasOwn(Object(input[place]) as object, name))
          issues.push({ path: [name], message: `is also given in ${place}. Give it only there` });
      } else if (name === 'query' || !body?.whole) {
        const listed = fields[name as Place];
        if (!isObject(value) && value !== null) issues.push({ path: [name], message: 'expected an object' });
        for (const key of isObject(value) && open !== name ? Object.keys(value) : [])
          if (!listed.has(key)) issues.push(unlisted([name, key], [...listed.keys()]));
      }
    }
    return issues;
  }

  /** Takes a call's input apart. It leaves out what `unlistedIn` reports. */
  split(input: JsonObject): RequestParts {
    const parts: Record<Place, JsonObject> = { path: {}, header: {}, query: {}, body: {} };
    let whole: unknown;
    let hasFields = false;
    const put = (place: Place | undefined, name: string, value: unknown): void => {
      // As a key of a plain object, it would set the prototype.
      if (!place || name === '__proto__' || value === undefined) return;
      parts[place][name] = value;
      hasFields ||= place === 'body';
    };
    for (const name of Object.keys(input)) {
      const value = input[name];
      if (!this.nested.has(name)) put(this.placeOf(name), name, value);
      else if (name === 'body' && !this.bodyIsObject) whole = value ?? undefined;
      else if (isObject(value)) for (const key of Object.keys(value)) put(name as Place, key, value[key]);
      else if (name === 'body' && Array.isArray(value)) whole = value;
      else if (name === 'body' && value !== null) put('body', name, value);
    }
    // If the body has other fields, an array named `body` is one more field, and not the whole body.
    if (whole !== undefined && hasFields && this.bodyIsObject) [parts.body.body, whole] = [whole, undefined];
    const { body } = this.operation;
    const isSent = hasFields || (body && this.bodyIsObject && (!body.isOptional || isObject(input.body)));
    const { path, header, query } = parts;
    return { path, header, query, body: whole ?? (isSent ? parts.body : undefined) };
  }

  private placeOf(name: string): Place | undefined {
    const { fields, open } = this.operation;
    for (const place of PLACES) if (fields[place].has(name)) return place;
    // Beside a body that is an array or a text, there is no room for a field.
    return name === '__proto__' || (open === 'body' && !this.bodyIsObject) ? undefined : open;
  }
}

/** The problem of an argument that is not one of the `listed` names. */
export function unlisted(path: readonly string[], listed: readonly string[]): SchemaIssue {
  const fields = listed.length > 0 ? `The fields are: ${listed.join(', ')}` : 'It takes none';
  return { path, message: `is not a field of this tool. ${fields}` };
}

function asFileArgument(json: JsonSchema): JsonSchema {
  if (!isFile(json)) return { ...json, items: FILE };
  return { ...FILE, description: [json.description, FILE.description].filter(Boolean).join('\n') };
}
