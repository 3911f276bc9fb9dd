import { holdsScalar, isBigInt, type JsonObject } from '../support/json.js';
import { isLongInteger, mayBeRounded, mergeScalars } from '../support/long-integers.js';
import { type Coercer, coercerOf } from './coerce.js';
import type { Parsed, Schema, SchemaIssue } from './schema.types.js';

/**
 * Who has made a value out of JSON text.
 * - `us`: it has its long integers as bigints, which a handler that takes any value does not expect.
 * - `others`: a library that rounds long integers in silence.
 * - `nobody`: the app's own code has given it.
 */
export type Parser = 'us' | 'others' | 'nobody';

const TOO_LONG = 'has more digits than a number can hold here. Send the digits as text, in quotation marks';
/** From here on JavaScript writes an exponent, as the sender of such a number most likely did. */
const LARGEST_IN_DIGITS = 1e21;

/** The first number in a value that a handler would not get as it was sent. */
export function inexactNumberIn(value: unknown, schema: Schema, parser: Parser): SchemaIssue | undefined {
  if (!holdsScalar(value, isSuspect)) return undefined;

  function isInexact(scalar: unknown, placeOf: () => Coercer): boolean {
    if (typeof scalar === 'number')
      return Number.isFinite(scalar)
        ? parser === 'others' && Math.abs(scalar) < LARGEST_IN_DIGITS
        : parser !== 'nobody';
    if (schema.keepsDigits) return false;
    const { types } = placeOf();
    if (types.has('bigint')) return false;
    if (typeof scalar === 'string') return types.has('number') && !types.has('string');
    // At a place for text, coercion has left a bigint only if the field is one.
    return types.has('number') || (parser === 'us' && !types.has('string'));
  }

  function pathIn(subject: unknown, placeOf: () => Coercer): string[] | undefined {
    if (typeof subject !== 'object' || subject === null)
      return isSuspect(subject) && isInexact(subject, placeOf) ? [] : undefined;
    let place: Coercer | undefined;
    for (const [key, member] of ArrayBuffer.isView(subject) ? [] : Object.entries(subject)) {
      const path = pathIn(member, () => {
        place ??= placeOf().narrowedTo(subject as JsonObject);
        return Array.isArray(subject) ? place.item(Number(key)) : place.property(key);
      });
      if (path) return [key, ...path];
    }
    return undefined;
  }

  const path = pathIn(value, () => coercerOf(schema.enforced ?? schema.json));
  return path && { path, message: TOO_LONG };
}

function isSuspect(scalar: unknown): boolean {
  return mayBeRounded(scalar) || isLongInteger(scalar);
}

/** A remote's schema that takes long integers. It checks them as the nearest numbers, and gives them as bigints. */
export function keepingDigits(schema: Schema): Schema {
  const isLongBigInt = (value: unknown): boolean => isBigInt(value) && isLongInteger(value);

  async function parseLong(given: unknown): Promise<Parsed> {
    const exact = await schema.read?.(given);
    const parsed = await schema.parse(
      mergeScalars(given, exact, (own, read) => (isLongBigInt(read) ? Number(read) : own)),
    );
    if (parsed.issues) return parsed;
    return { value: mergeScalars(parsed.value, exact, (own, read) => (isLongBigInt(read) ? read : own)) };
  }

  return {
    ...schema,
    keepsDigits: true,
    parse: (given) => (holdsScalar(given, isLongInteger) ? parseLong(given) : schema.parse(given)),
  };
}
