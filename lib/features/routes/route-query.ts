import { isDeepStrictEqual } from 'node:util';
import { hasOwnPipe } from '../../nest/controller-route.js';
import type { Serialization } from '../../rest/http-operation.js';
import { asData, type Pair, pairsOf } from '../../rest/parameter-styles.js';
import { dtoReaderOf } from '../../schema/dto/dto.schema.js';
import { branchesOf, typeOf, typesOf } from '../../schema/json/walk.js';
import type { JsonSchema, StandardSchema } from '../../schema/schema.types.js';
import { zodSchemaIn } from '../../schema/zod/zod.schema.js';
import { attempt } from '../../support/errors.js';
import { isObject, type JsonObject, toJson } from '../../support/json.js';
import { ignore } from '../../support/waiting.js';
import type { RouteDescription } from './route-description.js';
import type { RouteParameter } from './route-parameters.js';

/** What a query parser should yield for one field: text, or an array or an object of texts. */
export interface QueryField {
  readonly name: string;
  readonly value: unknown;
  /** Set if `restoreQuery` rebuilds the value where the app's parser cannot. These are the pairs that it is sent as. */
  readonly pairs?: readonly Pair[];
}

/**
 * Rebuilds arrays and objects in a parsed query. The platforms' default parsers read no nested object, and no array
 * of fewer than two items. A value that the app's parser has read in another way is left alone.
 */
export function restoreQuery(query: JsonObject, structures: readonly QueryField[]): JsonObject {
  for (const { name, value, pairs = [] } of structures) {
    const isAsWritten = ([key, text]: Pair): boolean => query[key] === text || Array.isArray(query[key]);
    const isFlat =
      pairs[0]?.[0] === name
        ? pairs.length === 1 && query[name] === pairs[0][1]
        : query[name] === undefined && pairs.every(isAsWritten);
    if (!isFlat) continue;
    for (const [key] of pairs) delete query[key];
    query[name] = toJson(value);
  }
  return query;
}

/** How a route reads one field of its query. */
export interface QueryReading extends Serialization {
  /** The field's listed schema, and the document that its `$ref`s point into. */
  readonly json: JsonSchema;
  readonly root: JsonSchema;
  /** Reads a value as the field's DTO or schema would. It throws where that does. */
  readonly read?: (parsed: unknown) => unknown;
  /** The field has a `@Transform`, which may expect any form. */
  readonly isTransformed?: boolean;
  /** A pipe of the app's own reads it. Such a pipe expects what the parser gives, or for an object JSON text. */
  readonly hasOwnPipe?: boolean;
}

type Reader = Pick<QueryReading, 'read' | 'isTransformed'>;

/** How a route reads each listed field of its query. */
export function queryReadings({
  fields,
  parameters: all,
  $defs,
}: RouteDescription): Map<string, QueryReading> {
  const parameters = all.filter(({ place }) => place === 'query');
  const whole = parameters.find(({ name }) => !name);
  return new Map(
    [...fields.query].map(([name, field]) => {
      const named = parameters.find((parameter) => parameter.name === name && parameter.isRead);
      const reader = named ? readerOf(named) : whole && readerOf(whole, name);
      return [name, { ...field, root: { $defs }, hasOwnPipe: hasOwnPipe(named?.pipes ?? []), ...reader }];
    }),
  );
}

/** Reads a parameter's whole value, or one `field` of it, as its schema or DTO would. */
function readerOf({ schema: given, type }: RouteParameter, field?: string): Reader | undefined {
  const schema = given ?? zodSchemaIn(type);
  if (!schema) return dtoReaderOf(type, field);
  const own = (field ? (schema as { shape?: JsonObject }).shape?.[field] : schema) as
    StandardSchema | undefined;
  const read = (value: unknown): unknown => {
    const parsed = own?.['~standard']?.validate(value);
    if (parsed instanceof Promise) return void parsed.catch(ignore);
    return parsed?.issues ? undefined : parsed?.value;
  };
  return { read };
}

const UNLISTED: QueryReading = { json: {}, root: {} };

/** Chooses the form in which the route reads a value as it was meant. `undefined` if there is no such form. */
export function queryFieldOf(name: string, given: unknown, reading = UNLISTED): QueryField | undefined {
  const value = asData(given);
  const { style, explode, contentType } = reading;
  const as = (form: unknown, isRestored = !reading.hasOwnPipe): QueryField => ({
    name,
    value: form,
    pairs: isRestored && typeof form === 'object' ? pairsOf(name, form, reading) : undefined,
  });
  if (value === null || contentType) return as(value, false);
  const texts = textsOf(value, reading);
  if (typeof value !== 'object') return as(texts);
  // Swagger says how it is written. Only a repeated key and brackets are meant to be read as a structure.
  const isStructure =
    style === 'deepObject' || (style === 'form' && explode !== false && Array.isArray(value));
  if (style) return isStructure ? as(texts) : as(texts, false);

  const json = JSON.stringify(value);
  const isList = Array.isArray(value) && value.every((item) => typeof item !== 'object');
  // The field is not listed as an array or an object. Send what a REST client could, and let the route judge it.
  if (typeof texts === 'string') return as(isList ? value.map(String) : json, false);
  if (!reading.isTransformed) return as(reading.hasOwnPipe && !isList ? json : texts);

  // The transform may expect the parser's output, a list with commas, or JSON. Try each, and take the one that it turns
  // back into the value.
  const forms = [texts, ...(isList ? [value.join(',')] : []), json];
  const read = forms.map((form) => readBack(reading, form));
  const exact = read.findIndex((result) => isDeepStrictEqual(result, value));
  const alike = read.findIndex((result, index) =>
    Array.isArray(value)
      ? Array.isArray(result) && result.length === value.length && result[0] !== (index > 0 && json)
      : isObject(result),
  );
  const form = forms[exact] ?? forms[alike];
  if (form !== undefined) return as(form);
  if (json === '[]') return as([], false);
  // If the transform makes another type of the value, such as a date of an object, assume that it is right.
  return read[0] === undefined ? undefined : as(texts);
}

/** What the route would make of a form. `undefined` if it would refuse it. */
function readBack({ read }: QueryReading, form: unknown): unknown {
  const result = attempt(() => read?.(toJson(form)));
  return result === undefined ? undefined : attempt(() => toJson(result));
}

function textsOf(value: unknown, reading: QueryReading): unknown {
  const texts = asTexts(value, [reading.json], reading.root);
  if (!reading.read || !JSON.stringify(value).includes('false')) return texts;
  return asTexts(value, [reading.json], reading.root, readBack(reading, texts));
}

/**
 * Turns each leaf into text. Arrays and objects are kept only where the listed schema has them, so that no argument
 * gives a handler an object where it expects text. `read` is what the route's conversions make of the same texts.
 */
function asTexts(value: unknown, schemas: unknown[], root: JsonSchema, read?: unknown): unknown {
  const admits = (type: string): boolean => schemas.some((schema) => typesOf(schema, root)?.has(type));
  // `Boolean('false')` is true. So false is sent as empty text where the route converts in that way, or still may.
  if (value === false && (read === true || (read === 'false' && !admits('string')))) return '';
  if (typeof value !== 'object' || value === null) return String(value ?? '');
  const isFree = schemas.length === 0;
  if (!isFree && !admits(typeOf(value))) return JSON.stringify(value);

  const branches = schemas.flatMap((schema) => branchesOf(schema, root));
  const readAt = (key: string | number): unknown => (read as JsonObject | undefined)?.[key];
  if (Array.isArray(value)) {
    const items = branches.map((branch) => branch.items ?? {});
    return value.map((item, index) => asTexts(item, items, root, readAt(index)));
  }
  const kept = Object.entries(value).filter(([key, item]) => item !== null && key !== '__proto__');
  const schemasOf = (key: string): unknown[] =>
    branches
      .map(({ properties, additionalProperties }) => Object(properties)[key] ?? additionalProperties)
      .filter(isObject);
  return Object.fromEntries(
    kept.map(([key, item]) => [key, asTexts(item, schemasOf(key), root, readAt(key))]),
  );
}
