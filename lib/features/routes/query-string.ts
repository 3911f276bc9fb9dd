import { type JsonObject, toJson } from '../../support/json.js';

type Pair = [key: string, text: string];

/** What a query parser should yield for one field: text, or an array or an object of texts. */
export interface QueryField {
  readonly name: string;
  readonly value: unknown;
  /** It is put together again if the app's parser cannot. */
  readonly isRestored: boolean;
}

/** The query of one request. */
export class QueryString {
  readonly pairs: Pair[];
  private readonly structures: (QueryField & { pairs: Pair[] })[];

  constructor(fields: readonly QueryField[]) {
    const written = fields.map((field) => ({ ...field, pairs: pairsOf(field.name, field.value) }));
    this.pairs = written.flatMap(({ pairs }) => pairs);
    this.structures = written.filter(({ value, isRestored }) => isRestored && typeof value === 'object');
  }

  get needsRestoring(): boolean {
    return this.structures.length > 0;
  }

  /** With its `?`, unless it is empty. Throws a `URIError` for half a character. */
  toString(): string {
    const text = this.pairs.map((pair) => pair.map(encodeURIComponent).join('=')).join('&');
    return text && `?${text}`;
  }

  /**
   * The platforms' default parsers read no nested object, and no array of fewer than two items. This puts
   * those together in what the app's parser has made. A value that is not as it was written is left alone.
   */
  restore(query: JsonObject): JsonObject {
    for (const { name, value, pairs } of this.structures) {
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
