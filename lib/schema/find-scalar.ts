import type { JsonObject } from '../support/json.js';
import { type Coercer, coercerOf } from './coerce.js';
import type { JsonSchema } from './schema.types.js';

/** Gives the schemas for one place in a value. They are worked out only if a test asks. */
type PlaceOf = () => Coercer;

/** The first number, string or other scalar of a value that passes a test, which may look at its place in the schema. */
export function findScalar(
  value: unknown,
  json: JsonSchema,
  test: (scalar: unknown, placeOf: PlaceOf) => boolean,
): { path: string[]; placeOf: PlaceOf } | undefined {
  function findIn(subject: unknown, placeOf: PlaceOf): ReturnType<typeof findScalar> {
    if (typeof subject !== 'object' || subject === null)
      return test(subject, placeOf) ? { path: [], placeOf } : undefined;
    let place: Coercer | undefined;
    for (const [key, member] of ArrayBuffer.isView(subject) ? [] : Object.entries(subject)) {
      const found = findIn(member, () => {
        place ??= placeOf().narrowedTo(subject as JsonObject);
        return Array.isArray(subject) ? place.item(Number(key)) : place.property(key);
      });
      if (found) return { ...found, path: [key, ...found.path] };
    }
    return undefined;
  }
  return findIn(value, () => coercerOf(json));
}
