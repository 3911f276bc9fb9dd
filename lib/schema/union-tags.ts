import { isObject, type JsonObject } from '../support/json.js';
import { choicesOf } from './json/walk.js';
import type { JsonSchema } from './schema.types.js';

/** A field that names its values, and so can tell which branch of a union a value belongs to. */
export interface Tag {
  readonly name: string;
  readonly values: ReadonlySet<unknown>;
}

/** A missing value rules out only a `const` tag, since an `enum` field may just be optional. */
export function tagsOf({ properties }: JsonSchema): Tag[] {
  return Object.entries(isObject(properties) ? properties : {}).flatMap(([name, field]) => {
    if (!isObject(field)) return [];
    const choices = choicesOf(field);
    if (!choices) return [];
    return [{ name, values: new Set(field.const === undefined ? [...choices, undefined] : choices) }];
  });
}

/** A `null` may stand for a missing value. */
export function fitsTag({ name, values }: Tag, value: JsonObject): boolean {
  return values.has(value[name]) || (value[name] === null && values.has(undefined));
}
