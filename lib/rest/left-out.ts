import type { JsonObject } from '../support/json.js';
import { quote } from '../support/text.js';

const MAX_NAMED = 20;

/** Tells the caller which fields of a value are missing in `rest`, which is that value without some nulls. */
export function noticeOfNulls(given: unknown, rest: unknown): string | undefined {
  // The items of an array share their paths.
  const nameOf = (path: (string | number)[]): string =>
    path.map((step, index) => (typeof step === 'number' ? '[]' : index > 0 ? `.${step}` : step)).join('');
  const names = [...new Set(removedFrom(given, rest).map(nameOf))];
  const shown =
    names.slice(0, MAX_NAMED).map(quote).join(', ') + (names.length > MAX_NAMED ? ' and more' : '');
  return shown ? `These fields were left alone, since they do not take null: ${shown}.` : undefined;
}

/** The paths of the fields that a value has and its copy lacks. */
export function removedFrom(
  value: unknown,
  copy: unknown,
  path: (string | number)[] = [],
): (string | number)[][] {
  if (Object.is(value, copy)) return [];
  if (copy === undefined) return [path];
  return Object.entries(value as object).flatMap(([key, member]) =>
    removedFrom(member, Object.hasOwn(copy as object, key) ? (copy as JsonObject)[key] : undefined, [
      ...path,
      Array.isArray(value) ? Number(key) : key,
    ]),
  );
}
