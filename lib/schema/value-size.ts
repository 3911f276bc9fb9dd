import { isObject, type JsonObject } from '../support/json.js';
import type { SchemaIssue } from './schema.types.js';

/** Up to this size, finding every problem in a value is cheap. */
const SMALL_SIZE = 1000;
const CHARACTERS_PER_UNIT = 16;

/** The number of values in a value, with a long text or key counted as several. Stops counting above `limit`. */
export function sizeOf(value: unknown, limit: number): number {
  if (typeof value === 'string') return 1 + value.length / CHARACTERS_PER_UNIT;
  let size = 1;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && size <= limit; index++)
      size += sizeOf(value[index], limit - size);
  } else if (isObject(value) && !ArrayBuffer.isView(value)) {
    for (const key in value) {
      if (size > limit) break;
      size += key.length / CHARACTERS_PER_UNIT + sizeOf(value[key], limit - size);
    }
  }
  return size;
}

export function isLarge(value: unknown): boolean {
  return sizeOf(value, SMALL_SIZE) > SMALL_SIZE;
}

/** A copy of the start of a large value, small enough to find all of its problems. */
export class Excerpt {
  readonly value: unknown;
  private readonly shortened = new Set<unknown>();
  private room = SMALL_SIZE;

  constructor(whole: unknown) {
    this.value = this.copy(whole);
  }

  /** Leaves out the issues that the shortening itself may have caused, such as a missing field. */
  trueIssues(issues: readonly SchemaIssue[]): SchemaIssue[] {
    return issues.filter((issue) => !this.shortened.has(this.subjectOf(issue)));
  }

  /** The value that an issue is about, or the object that lacks it. */
  subjectOf({ path = [] }: SchemaIssue): unknown {
    let subject = this.value;
    for (const step of path) {
      if (!Object.hasOwn(Object(subject) as object, step as string)) break;
      subject = (subject as JsonObject)[step as string];
    }
    return subject;
  }

  private copy(value: unknown): unknown {
    this.room--;
    const isArray = Array.isArray(value);
    if (!isArray && (!isObject(value) || value instanceof Date)) return value;
    const entries: [string | number, unknown][] = [];
    let isWhole = true;
    for (const key of isArray ? value.keys() : Object.keys(value)) {
      if (this.room <= 0) {
        isWhole = false;
        break;
      }
      const member = this.copy((value as JsonObject)[key]);
      entries.push([key, member]);
      isWhole = !this.shortened.has(member);
    }
    const copy = isArray ? entries.map(([, member]) => member) : Object.fromEntries(entries);
    if (!isWhole) this.shortened.add(copy);
    return copy;
  }
}
