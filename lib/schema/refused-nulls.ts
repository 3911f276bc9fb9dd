import { SetMap } from '../support/collections.js';
import { isObject, type JsonObject } from '../support/json.js';
import { type Coercer, coercerOf } from './coerce.js';
import { findScalar } from './find-scalar.js';
import { isLarge, keysOf, MAX_COLLECTED_ISSUES, SMALL_SIZE } from './issues.js';
import { branchesOf, ownTypes } from './json/walk.js';
import type { JsonSchema, Parsed, Schema, SchemaIssue } from './schema.types.js';

// Models and other languages write `null` for a field that they leave out. This file takes such nulls out of a value.

/** A validator names only so many problems at a time, and each round costs a whole validation. */
const MAX_ROUNDS = 5;

const mayMeanNull = new WeakSet<JsonSchema>();

/** Notes that a field's TypeScript type may include `null`, though its listing does not. Its null is then passed on. */
export function keepNullOf(field: JsonSchema): JsonSchema {
  mayMeanNull.add(field);
  return field;
}

/** Takes a value that `schema` has refused, and parses it again without the refused nulls. `given` is what was parsed last. */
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
 * Removes the nulls of optional fields that validation has refused. The listing alone cannot tell all of those, as for
 * a field without a type, or one that only some branches of a union let be null. Never mutates the value.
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
  // A union reports the problems of all its branches, so a null that one of them allows is removed last.
  const unlisted = optional.filter((field) => !nulls.isListed(field));
  // Where problems may have gone unreported, a refusal counts for the same field of every object with that schema.
  const ownerOf = ({ holder, coercer }: ObjectField): object => (isPartial ? coercer : holder);
  const refused = new SetMap<object, string>();
  for (const field of unlisted.length > 0 ? unlisted : optional) refused.add(ownerOf(field), field.key);
  if (optional.length > 0) return nulls.remove(value, (field) => refused.get(ownerOf(field)).has(field.key));

  // Some libraries say only that no branch of a union fits.
  const unions = new Set<unknown>(
    places.flatMap(({ subject, coercer }) =>
      isContainer(subject) && coercer.branches.length > 1 ? [isPartial ? coercer : subject] : [],
    ),
  );
  if (unions.size === 0) return value;
  const isUnion = (subject: unknown, coercer: Coercer): boolean => unions.has(isPartial ? coercer : subject);
  return nulls.remove(value, (field) => nulls.isUnlisted(field), isUnion);
}

/** Removes the nulls of all optional fields that are listed without one. */
export function withoutUnlistedNulls(value: unknown, json: JsonSchema): unknown {
  const nulls = new Nulls(json);
  return nulls.remove(value, (field) => nulls.isUnlisted(field));
}

/** Whether a schema has a type, and that rules `null` out. */
export function rulesOutNull(json: JsonSchema): boolean {
  return branchesOf(json, json).every(hasTypeWithoutNull);
}

/** A null that its schema rules out, and that cannot mean "left out". `z.coerce.number()` would make 0 of it. */
export function misplacedNullIn(value: unknown, json: JsonSchema): SchemaIssue | undefined {
  const isRuledOut = ({ branches }: Coercer): boolean =>
    branches.length > 0 && branches.every(hasTypeWithoutNull);
  const found = findScalar(value, json, (scalar, placeOf) => scalar === null && isRuledOut(placeOf()));
  return found && { path: found.path, message: 'must not be null' };
}

/** A field of one object. `coercer` has the schemas that the object may match. */
interface ObjectField {
  readonly holder: JsonObject;
  readonly coercer: Coercer;
  readonly key: string;
}

/** What a path leads to. `field` is missing for the root, and for an item of an array. */
type Place = { subject: unknown; coercer: Coercer; field?: ObjectField };

/** Finds the `null` fields of a value by one JSON Schema, and removes them. */
class Nulls {
  private readonly unlisted = new Map<Coercer, Map<string, boolean>>();

  constructor(private readonly root: JsonSchema) {}

  placeOf(value: unknown, path: string[]): Place | undefined {
    let place: Place = { subject: value, coercer: coercerOf(this.root) };
    for (const key of path) {
      if (!isContainer(place.subject) || !Object.hasOwn(place.subject, key)) return undefined;
      const holder = place.subject as JsonObject;
      const coercer = place.coercer.narrowedTo(holder);
      place = Array.isArray(holder)
        ? { subject: holder[key], coercer: coercer.item(Number(key)) }
        : { subject: holder[key], coercer: coercer.property(key), field: { holder, coercer, key } };
    }
    return place;
  }

  /** Whether the field is optional. In an entry of a map, or a field that lists `null`, a null has its own meaning. */
  mayBeLeftOut({ coercer, key }: ObjectField): boolean {
    return coercer.branches.some(({ properties, required }) => {
      if (!isObject(properties) || !Object.hasOwn(properties, key)) return false;
      const isRequired = Array.isArray(required) && required.includes(key);
      return !isRequired && !branchesOf(properties[key], this.root).some(listsNull);
    });
  }

  isListed({ coercer, key }: ObjectField): boolean {
    return coercer.property(key).branches.some(listsNull);
  }

  /** The field is optional, every schema that it may have rules `null` out by its type, and none has `keepNullOf`. */
  isUnlisted(field: ObjectField): boolean {
    const { coercer, key } = field;
    const known = this.unlisted.get(coercer) ?? new Map<string, boolean>();
    const verdict =
      known.get(key) ??
      (this.mayBeLeftOut(field) &&
        !this.isListed(field) &&
        !keepsNull(field) &&
        coercer.property(key).branches.every(ownTypes));
    this.unlisted.set(coercer, known.set(key, verdict));
    return verdict;
  }

  /** With `startsAt`, it removes only inside the values that this picks. */
  remove(
    whole: unknown,
    isRefused: (field: ObjectField) => boolean,
    startsAt?: (value: unknown, coercer: Coercer) => boolean,
  ): unknown {
    const visit = (value: unknown, wide: Coercer, wasInside: boolean): unknown => {
      if (!isContainer(value) || wide.branches.length === 0) return value;
      const isInside = wasInside || !startsAt || startsAt(value, wide);
      const holder = value as JsonObject;
      const coercer = wide.narrowedTo(holder);
      if (Array.isArray(value)) {
        const items = value.map((item: unknown, index) =>
          isContainer(item) ? visit(item, coercer.item(index), isInside) : item,
        );
        return items.some((item, index) => !Object.is(item, value[index])) ? items : value;
      }
      let copy: JsonObject | undefined;
      for (const key of Object.keys(holder)) {
        const member = holder[key];
        if (member === null && isInside && isRefused({ holder, coercer, key }))
          delete (copy ??= { ...holder })[key];
        const rest = isContainer(member) ? visit(member, coercer.property(key), isInside) : member;
        if (!Object.is(rest, member)) (copy ??= { ...holder })[key] = rest;
      }
      return copy ?? value;
    };
    return visit(whole, coercerOf(this.root), false);
  }
}

function keepsNull({ coercer, key }: ObjectField): boolean {
  return coercer.branches.some(
    ({ properties }) => isObject(properties) && mayMeanNull.has(properties[key] as JsonSchema),
  );
}

function hasTypeWithoutNull(schema: JsonSchema): boolean {
  return ownTypes(schema) !== undefined && !listsNull(schema);
}

function listsNull(schema: JsonSchema): boolean {
  return schema.nullable === true || ownTypes(schema)?.includes('null') === true;
}

function isContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null && !ArrayBuffer.isView(value);
}
