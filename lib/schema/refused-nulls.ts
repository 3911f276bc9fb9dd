import { isObject, type JsonObject } from '../support/json.js';
import { type Reader, readerOf } from './coerce.js';
import { branchesOf, ownTypes } from './json/walk.js';
import { isLarge, keysOf, MAX_COLLECTED_ISSUES, SMALL_SIZE } from './schema-issues.js';
import type { JsonSchema, Parsed, Schema, SchemaIssue } from './schema.types.js';

/** A validator names only so many problems at a time, and each round costs a whole validation. */
const MAX_ROUNDS = 5;

/**
 * Models and other languages write `null` for a field that they leave out. This takes a value that `schema` has
 * refused, and parses it again without such nulls. `given` is what was parsed last.
 */
export async function parseWithoutNulls(
  refused: unknown,
  refusal: Parsed,
  schema: Schema,
  remove = withoutRefusedNulls,
): Promise<{ given: unknown; parsed: Parsed }> {
  let [given, parsed] = [refused, refusal];
  for (let round = 0; parsed.issues && round < MAX_ROUNDS; round++) {
    const rest = await remove(given, parsed.issues, schema);
    if (rest === given) break;
    parsed = await schema.parse((given = rest));
  }
  return { given, parsed };
}

/**
 * Removes the nulls of optional fields that validation has refused. The listing alone cannot tell which those are,
 * since a validator may take a null that it does not list, as `@IsOptional` does. Never mutates the value.
 */
export function withoutRefusedNulls(
  value: unknown,
  issues: readonly SchemaIssue[],
  { json, enforced = json, isExact }: Schema,
): unknown {
  const isPartial = issues.length >= MAX_COLLECTED_ISSUES || isLarge(value);
  const plainly = isPartial && isExact ? withoutUnlistedNulls(value, enforced) : value;
  if (plainly !== value) return plainly;

  const nulls = new Nulls(enforced);
  const places = issues.slice(0, SMALL_SIZE).flatMap((issue) => nulls.placeOf(value, keysOf(issue)) ?? []);
  const named = places.flatMap(({ subject, field }) => (subject === null && field ? [field] : []));
  const optional = named.filter((field) => nulls.mayBeLeftOut(field));
  // A union reports the problems of all its branches, so a null that one of them lists goes last.
  const unlisted = optional.filter((field) => !nulls.isListed(field));
  // Where problems may have gone unreported, a refusal counts for the same field of every like object.
  const ownerOf = ({ holder, reader }: ObjectField): object => (isPartial ? reader : holder);
  const refused = new Map<object, Set<string>>();
  for (const field of unlisted.length > 0 ? unlisted : optional)
    refused.set(ownerOf(field), (refused.get(ownerOf(field)) ?? new Set<string>()).add(field.key));
  if (refused.size > 0) return nulls.remove(value, (field) => !!refused.get(ownerOf(field))?.has(field.key));

  // Some libraries say only that no branch of a union fits.
  const unions = new Set<unknown>(
    places.flatMap(({ subject, reader }) =>
      isContainer(subject) && reader.branches.length > 1 ? [isPartial ? reader : subject] : [],
    ),
  );
  if (unions.size === 0) return value;
  const isUnion = (subject: unknown, reader: Reader): boolean => unions.has(isPartial ? reader : subject);
  return nulls.remove(value, (field) => nulls.isUnlisted(field), isUnion);
}

/** Removes the nulls of all optional fields that are listed without one. */
export function withoutUnlistedNulls(value: unknown, json: JsonSchema): unknown {
  const nulls = new Nulls(json);
  return nulls.remove(value, (field) => nulls.isUnlisted(field));
}

/** A field of one object. `reader` has the schemas that the object may match. */
interface ObjectField {
  readonly holder: JsonObject;
  readonly reader: Reader;
  readonly key: string;
}

/** What one JSON Schema says of the nulls in a value. */
class Nulls {
  private readonly unlisted = new Map<Reader, Map<string, boolean>>();

  constructor(private readonly root: JsonSchema) {}

  placeOf(
    value: unknown,
    path: string[],
  ): { subject: unknown; reader: Reader; field?: ObjectField } | undefined {
    let place: ReturnType<Nulls['placeOf']> & object = { subject: value, reader: readerOf(this.root) };
    for (const key of path) {
      if (!isContainer(place.subject) || !Object.hasOwn(place.subject, key)) return undefined;
      const holder = place.subject as JsonObject;
      const reader = place.reader.narrowedTo(holder);
      place = Array.isArray(holder)
        ? { subject: holder[key], reader: reader.item(Number(key)) }
        : { subject: holder[key], reader: reader.property(key), field: { holder, reader, key } };
    }
    return place;
  }

  /** An entry of a map is not such a field, nor is one that lists `null`: there a null has a meaning of its own. */
  mayBeLeftOut({ reader, key }: ObjectField): boolean {
    return reader.branches.some(({ properties, required }) => {
      if (!isObject(properties) || !Object.hasOwn(properties, key)) return false;
      const isRequired = Array.isArray(required) && required.includes(key);
      return !isRequired && !branchesOf(properties[key], this.root).some(listsNull);
    });
  }

  isListed({ reader, key }: ObjectField): boolean {
    return reader.property(key).branches.some(listsNull);
  }

  /** The field is optional, and every schema that it may have rules `null` out by its type. */
  isUnlisted(field: ObjectField): boolean {
    const { reader, key } = field;
    const known = this.unlisted.get(reader) ?? new Map<string, boolean>();
    const verdict =
      known.get(key) ??
      (this.mayBeLeftOut(field) && !this.isListed(field) && reader.property(key).branches.every(ownTypes));
    this.unlisted.set(reader, known.set(key, verdict));
    return verdict;
  }

  /** With `startsAt`, it removes only inside the values that this picks. */
  remove(
    whole: unknown,
    isRefused: (field: ObjectField) => boolean,
    startsAt?: (value: unknown, reader: Reader) => boolean,
  ): unknown {
    const visit = (value: unknown, wide: Reader, wasInside: boolean): unknown => {
      if (!isContainer(value) || wide.branches.length === 0) return value;
      const isInside = wasInside || !startsAt || startsAt(value, wide);
      const holder = value as JsonObject;
      const reader = wide.narrowedTo(holder);
      if (Array.isArray(value)) {
        const items = value.map((item: unknown, index) =>
          isContainer(item) ? visit(item, reader.item(index), isInside) : item,
        );
        return items.some((item, index) => !Object.is(item, value[index])) ? items : value;
      }
      let copy: JsonObject | undefined;
      for (const key of Object.keys(holder)) {
        const member = holder[key];
        if (member === null && isInside && isRefused({ holder, reader, key }))
          delete (copy ??= { ...holder })[key];
        const rest = isContainer(member) ? visit(member, reader.property(key), isInside) : member;
        if (!Object.is(rest, member)) (copy ??= { ...holder })[key] = rest;
      }
      return copy ?? value;
    };
    return visit(whole, readerOf(this.root), false);
  }
}

function listsNull(schema: JsonSchema): boolean {
  return schema.nullable === true || ownTypes(schema)?.includes('null') === true;
}

function isContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null && !ArrayBuffer.isView(value);
}
