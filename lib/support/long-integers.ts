// A long integer is one whose digits a JavaScript number does not give back, such as 9007199254740993. Other languages
// use them as ids. In a tool's arguments one is held as a bigint. In a result it is held as its digits, in a string,
// so that the app can still pass the result to `JSON.stringify`.

export const SHORTEST_LONG_INTEGER = 16;
const DIGITS = /^-?[1-9]\d{15,}$/;
/** Written out, since V8 skips through text quickly only for a pattern without a count. */
const SIXTEEN_DIGITS = new RegExp('\\d'.repeat(SHORTEST_LONG_INTEGER));
/** An escape, a quotation mark, or an integer of 16 digits or more. A pattern for a whole string could overflow. */
const TOKEN = /\\.|"|(?<![\d.eE+-])(-?\d{16,})(?:\.0+)?(?![\d.eE])/g;

/** Whether a value is a long integer, as a bigint or as digits. */
export function isLongInteger(value: unknown): value is bigint | string {
  if (typeof value === 'bigint') return isLongInteger(String(value));
  return (
    typeof value === 'string' &&
    value.length >= SHORTEST_LONG_INTEGER &&
    DIGITS.test(value) &&
    String(+value) !== value
  );
}

/** Whether a number may be what `JSON.parse` has made of a long integer. One from 1e21 on was most likely written so. */
export function mayBeRounded(value: unknown): value is number {
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21;
}

/** A quick test of some JSON text, which is also true for digits in a string. */
export function mayHoldLongInteger(json: string): boolean {
  return SIXTEEN_DIGITS.test(json);
}

/** JSON text with its long integers in quotation marks, so that `JSON.parse` keeps their digits. */
export function quoteLongIntegers(json: string): string {
  if (!mayHoldLongInteger(json)) return json;
  let isInString = false;
  return json.replace(TOKEN, (token, digits?: string) => {
    if (token === '"') isInString = !isInString;
    return !isInString && isLongInteger(digits) ? `"${digits}"` : token;
  });
}

/**
 * Replaces each number, string or other scalar of a value with what `pick` makes of it and of its counterpart, which is
 * in the same place of `other`. It copies only what changes.
 */
export function mergeScalars(
  value: unknown,
  other: unknown,
  pick: (own: unknown, counterpart: unknown) => unknown,
): unknown {
  if (typeof value !== 'object' || value === null) return pick(value, other);
  if (typeof other !== 'object' || other === null || ArrayBuffer.isView(value)) return value;
  const members = value as Record<string, unknown>;
  let copy: Record<string, unknown> | undefined;
  for (const key of Object.keys(members)) {
    const merged = mergeScalars(members[key], other[key as never], pick);
    if (Object.is(merged, members[key])) continue;
    copy ??= Array.isArray(value) ? ([...(value as unknown[])] as never) : { ...members };
    copy[key] = merged;
  }
  return copy ?? value;
}

/** Puts back what `JSON.parse` has rounded in a value. `quoted` is the same value, parsed after `quoteLongIntegers`. */
export function withDigitsOf(value: unknown, quoted: unknown): unknown {
  return mergeScalars(value, quoted, (own, digits) =>
    Number.isFinite(own) && isLongInteger(digits) && Number(digits) === own ? digits : own,
  );
}

/** Node 20 cannot make `JSON.stringify` write a bigint. So it is written as a string with this prefix, and unmarked later. */
let mark: string | undefined;

/** A stand-in for a long integer, which `unmarkIntegers` turns into a JSON number. */
export function markInteger(integer: bigint): string {
  return `${(mark ??= `integer-${crypto.randomUUID()}`)}:${integer}`;
}

/** Call it on every JSON-RPC message that leaves the process. */
export function unmarkIntegers<Json extends string | Uint8Array>(json: Json): Json | string {
  if (mark === undefined) return json;
  const text = typeof json === 'string' ? json : new TextDecoder().decode(json);
  return text.includes(mark) ? text.replace(new RegExp(`"${mark}:(-?\\d+)"`, 'g'), '$1') : json;
}
