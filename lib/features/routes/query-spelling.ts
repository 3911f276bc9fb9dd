import { isDeepStrictEqual } from 'node:util';
import { branchesOf, typeOf, typesOf } from '../../schema/json-schema-tree.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject, type JsonObject, toJson } from '../../support/json.js';
import type { QueryField } from './query-string.js';

/** How a route reads one field of its query. */
export interface QueryReading {
  /** The field's listing, and the document that its `$ref`s point into. */
  readonly json: JsonSchema;
  readonly root: JsonSchema;
  /** Reads a value as the field's DTO or schema would. It throws where that does. */
  readonly read?: (parsed: unknown) => unknown;
  /** The field has a `@Transform`, which may expect any form. */
  readonly isTransformed?: boolean;
  /** A pipe of the app's own reads it. Such a pipe expects what the parser gives, or for an object JSON text. */
  readonly hasOwnPipe?: boolean;
}

const UNLISTED: QueryReading = { json: {}, root: {} };

/** Writes a value so that the route reads what was meant. `undefined` if there is no way to. */
export function spell(name: string, given: unknown, reading = UNLISTED): QueryField | undefined {
  const value = typeof given === 'object' ? toJson(given) : given;
  const as = (form: unknown, isRestored = !reading.hasOwnPipe): QueryField => ({
    name,
    value: form,
    isRestored,
  });
  if (value === null || value === undefined) return as(undefined);
  const texts = textsOf(value, reading);
  if (typeof value !== 'object') return as(texts);

  const json = JSON.stringify(value);
  const isList = Array.isArray(value) && value.every((item) => typeof item !== 'object');
  // It is not listed with this shape. The route gets what a REST client could send, and has the last word.
  if (typeof texts === 'string') return as(isList ? value.map(String) : json, false);
  if (!reading.isTransformed) return as(reading.hasOwnPipe && !isList ? json : texts);

  // Only the transform knows whether it wants what the parser gives, a list with commas, or JSON. So it is asked.
  const forms = [texts, ...(isList ? [value.join(',')] : []), json];
  const read = forms.map((form) => attempt(reading, form));
  const exact = read.findIndex((result) => isDeepStrictEqual(result, value));
  const alike = read.findIndex((result, index) =>
    Array.isArray(value)
      ? Array.isArray(result) && result.length === value.length && result[0] !== (index > 0 && json)
      : isObject(result),
  );
  const form = forms[exact] ?? forms[alike];
  if (form !== undefined) return as(form);
  if (json === '[]') return as(undefined);
  // A transform that makes something else of the value, such as a date of an object, is not for us to judge.
  return read[0] === undefined ? undefined : as(texts);
}

function attempt({ read }: QueryReading, form: unknown): unknown {
  try {
    const result = read?.(toJson(form));
    return result === undefined ? undefined : toJson(result);
  } catch {
    return undefined;
  }
}

function textsOf(value: unknown, reading: QueryReading): unknown {
  const texts = asTexts(value, [reading.json], reading.root);
  if (!reading.read || !JSON.stringify(value).includes('false')) return texts;
  return asTexts(value, [reading.json], reading.root, attempt(reading, texts));
}

/**
 * Arrays and objects are kept only where the listing has them, so that no argument gives a handler an object in place
 * of its text. `read` is what the route's conversions make of the same texts.
 */
function asTexts(value: unknown, schemas: unknown[], root: JsonSchema, read?: unknown): unknown {
  const admits = (type: string): boolean => schemas.some((schema) => typesOf(schema, root)?.has(type));
  // To `Boolean(text)`, only empty text is false. Text that nothing has converted yet may still meet that.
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
