import { isDeepStrictEqual } from 'node:util';
import { isObject, type JsonObject, toJson } from '../support/json.js';

/** How a route reads one field of its query. */
export interface QueryReading {
  /** It is listed as an array or an object. */
  readonly isStructured: boolean;
  /** Runs the field's own `@Transform`. */
  readonly transform?: (parsed: unknown) => unknown;
  /** A pipe of the app's own reads it. For an object, such a pipe expects JSON text. */
  readonly hasOwnPipe: boolean;
  /** class-transformer reads it with `Boolean(text)`, to which only empty text is false. */
  readonly isConverted: boolean;
}

type Pair = [key: string, text: string];

/** An array or an object in a query, which not every parser can put together again. */
interface Structure {
  readonly name: string;
  readonly value: unknown;
  readonly pairs: Pair[];
}

const UNLISTED: QueryReading = { isStructured: false, hasOwnPipe: false, isConverted: false };

/** The query of one request, written so that the route reads what was meant. */
export class QueryString {
  readonly pairs: Pair[] = [];
  private readonly structures: Structure[] = [];

  constructor(values: JsonObject, readings: ReadonlyMap<string, QueryReading>) {
    for (const [name, given] of Object.entries(values)) {
      const reading = readings.get(name) ?? UNLISTED;
      const value = spell(typeof given === 'object' ? toJson(given) : given, reading);
      const pairs = pairsOf(name, value);
      this.pairs = this.pairs.concat(pairs);
      if (typeof value === 'object' && reading.isStructured) this.structures.push({ name, value, pairs });
    }
  }

  /** With its `?`, unless it is empty. Throws a `URIError` for half a character. */
  toString(): string {
    const text = this.pairs.map((pair) => pair.map(encodeURIComponent).join('=')).join('&');
    return text && `?${text}`;
  }

  /**
   * Express's and Fastify's default parsers read no nested object, and no array of fewer than two items. Given what
   * the app's parser has made, this returns it with those put together. A value that the app has changed is left alone.
   */
  restore(parsed: () => JsonObject): JsonObject | undefined {
    let query: JsonObject | undefined;
    let isChanged = false;
    for (const { name, value, pairs } of this.structures) {
      const flat = (query ??= parsed());
      const isAsWritten = ([key, text]: Pair): boolean => flat[key] === text || Array.isArray(flat[key]);
      const isFlat =
        pairs[0]?.[0] === name
          ? pairs.length === 1 && flat[name] === pairs[0][1]
          : flat[name] === undefined && pairs.every(isAsWritten);
      if (!isFlat) continue;
      for (const [key] of pairs) delete flat[key];
      flat[name] = value;
      isChanged = true;
    }
    return isChanged ? query : undefined;
  }
}

/** What the parser should yield for a value: text, or an array or an object of texts. */
function spell(value: unknown, reading: QueryReading): unknown {
  if (value === null || value === undefined) return undefined;
  const texts = asTexts(value, reading.isConverted);
  if (typeof value !== 'object') return texts;
  const json = JSON.stringify(value);
  const isList = Array.isArray(value) && value.every((item) => typeof item !== 'object');
  if (!reading.isStructured) return isList ? texts : json;
  if (!reading.transform) return reading.hasOwnPipe && !isList ? json : texts;

  // Only the transform knows whether it wants JSON, a list with commas, or what the parser gives. So it is asked.
  const forms = [texts, ...(isList ? [value.join(',')] : []), json];
  const read = forms.map((form) => attempt(reading, form));
  const exact = read.findIndex((result) => isDeepStrictEqual(result, value));
  const alike = read.findIndex((result) =>
    Array.isArray(value) ? Array.isArray(result) && result.length === value.length : isObject(result),
  );
  return forms[exact] ?? forms[alike] ?? texts;
}

function attempt({ transform }: QueryReading, form: unknown): unknown {
  try {
    return toJson(transform?.(toJson(form)));
  } catch {
    return undefined;
  }
}

function asTexts(value: unknown, falseIsEmpty: boolean): unknown {
  if (Array.isArray(value)) return value.map((item) => asTexts(item ?? '', falseIsEmpty));
  if (!isObject(value)) return value === false && falseIsEmpty ? '' : String(value);
  const kept = Object.entries(value).filter(([key, item]) => item !== null && key !== '__proto__');
  return Object.fromEntries(kept.map(([key, item]) => [key, asTexts(item, falseIsEmpty)]));
}

/** A list repeats its key, which every parser reads. Anything deeper is in the brackets of `qs`. */
function pairsOf(key: string, value: unknown, isNested = false): Pair[] {
  if (typeof value === 'string') return [[key, value]];
  const isList = Array.isArray(value) && value.every((item) => typeof item === 'string');
  const listKey = isNested ? `${key}[]` : key;
  return Object.entries(value ?? {}).flatMap(([step, item]) =>
    pairsOf(isList ? listKey : `${key}[${step}]`, item, true),
  );
}
