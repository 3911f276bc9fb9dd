import { isObject } from '../support/json.js';

/** Up to this size, finding every problem in a value is cheap. */
export const SMALL_SIZE = 1000;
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
