import { holdsScalar, isBigInt } from '../support/json.js';
import {
  isLongInteger,
  mayBeRounded,
  mergeScalars,
  SHORTEST_LONG_INTEGER,
} from '../support/long-integers.js';
import type { Coercer } from './coerce.js';
import { findScalar } from './find-scalar.js';
import type { Parsed, Schema, SchemaIssue } from './schema.types.js';

/**
 * Who has made a value out of JSON text.
 * - `us`: it has its long integers as bigints, which a handler that takes any value does not expect.
 * - `others`: a library that rounds long integers in silence.
 * - `nobody`: the app's own code has given it.
 */
export type Parser = 'us' | 'others' | 'nobody';

const TOO_LONG = 'has more digits than a number can hold here. Send the digits as text, in quotation marks';
const ONLY_NUMBERS =
  'has more digits than a number can hold here. Send the digits as text only if the field takes text too';
const PADDED_DIGITS = /^\s{0,9}\+?(-?\d{16,400})(?:\.0{0,9})?\s{0,9}$/;

/** The first number in a value that a handler would not get as it was sent. */
export function inexactNumberIn(value: unknown, schema: Schema, parser: Parser): SchemaIssue | undefined {
  return holdsScalar(value, isSuspect) ? inexactAmongSuspects(value, schema, parser) : undefined;
}

function inexactAmongSuspects(value: unknown, schema: Schema, parser: Parser): SchemaIssue | undefined {
  function isInexact(scalar: unknown, placeOf: () => Coercer): boolean {
    if (typeof scalar === 'number')
      return parser === 'others' || (parser === 'us' && !Number.isFinite(scalar));
    if (schema.keepsDigits) return false;
    const { types } = placeOf();
    if (types.has('bigint')) return false;
    if (typeof scalar === 'string') return types.has('number') && !types.has('string');
    // At a place for text, coercion has left a bigint only if the field is one.
    return types.has('number') || (parser === 'us' && !types.has('string'));
  }

  const found = findScalar(
    value,
    schema.enforced ?? schema.json,
    (scalar, placeOf) => isSuspect(scalar) && isInexact(scalar, placeOf),
  );
  return (
    found && { path: found.path, message: found.placeOf().types.has('number') ? ONLY_NUMBERS : TOO_LONG }
  );
}

function isSuspect(scalar: unknown): boolean {
  // `z.coerce.number()` also reads digits that have spaces or a `.0` around them.
  if (typeof scalar === 'string')
    return scalar.length >= SHORTEST_LONG_INTEGER && isLongInteger(PADDED_DIGITS.exec(scalar)?.[1]);
  return typeof scalar === 'number'
    ? mayBeRounded(scalar) || Math.abs(scalar) === Infinity
    : isLongInteger(scalar);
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
