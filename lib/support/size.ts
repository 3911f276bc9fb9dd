// The measures of JSON values. Those for a peer's data have loops of their own, since the sender chooses how deeply it
// nests. All run on every call, and one loop with options for them all took a fifth to a half longer.

const CHARACTERS_PER_VALUE = 16;
const VALUE_BYTES = 8;
const CONTAINER_BYTES = 48;

/** A shorter JSON text is parsed at once. A longer one first waits for room in a limit on memory. */
export const LONG_TEXT = 64 * 1024;

/** The most memory that JSON of this length can take once it is parsed, which is for a list of `{}`. */
export function mostMemoryOf(length: number): number {
  return length * (CONTAINER_BYTES / '{},'.length + 1);
}

/** Roughly the memory that parsed JSON takes. Its length would not do: `{}` is two bytes, but fifty on the heap. */
export function memoryOf(data: unknown): number {
  const containers: object[] = [];
  const ownBytes = (value: unknown): number => {
    if (typeof value === 'string') return VALUE_BYTES + Buffer.byteLength(value);
    if (typeof value !== 'object' || value === null) return VALUE_BYTES;
    containers.push(value);
    return CONTAINER_BYTES;
  };
  let bytes = ownBytes(data);
  for (let next = containers.pop(); next; next = containers.pop()) {
    if (Array.isArray(next)) for (const item of next) bytes += ownBytes(item);
    else for (const key in next) bytes += key.length + ownBytes(next[key as keyof object]);
  }
  return bytes;
}

/** Whether `json` has more than `most` values, not counting those inside `except`. It stops as soon as it knows. */
export function hasMoreValues(json: unknown, most: number, except?: readonly unknown[]): boolean {
  const pending = [json];
  for (let count = 1; pending.length > 0;) {
    const next = pending.pop();
    if (typeof next !== 'object' || next === null || except?.includes(next)) continue;
    const items: unknown[] = Array.isArray(next) ? next : Object.values(next);
    if ((count += items.length) > most) return true;
    for (const item of items) if (typeof item === 'object') pending.push(item);
  }
  return false;
}

/** The number of values in a value, with a long text or key counted as several. Stops counting above `limit`. */
export function sizeOf(value: unknown, limit: number): number {
  return (
    weigh(value, 1, CHARACTERS_PER_VALUE, Math.floor(limit * CHARACTERS_PER_VALUE)) / CHARACTERS_PER_VALUE
  );
}

/**
 * Whether plain data takes more than `bytes` as JSON. Cheap bounds spare most values from being serialized. Like
 * `JSON.stringify`, it throws for data that nests too deeply to be sent.
 */
export function isLargerThan(value: unknown, bytes: number): boolean {
  // An escaped character takes six bytes, and a number at most 32.
  if (weigh(value, 6, 32, bytes) <= bytes) return false;
  return weigh(value, 1, 0, bytes) > bytes || Buffer.byteLength(JSON.stringify(value)) > bytes;
}

/** Adds up a weight for each value, and for each character of a string or a key. Stops as soon as it is above `limit`. */
function weigh(value: unknown, perCharacter: number, perValue: number, limit: number): number {
  if (typeof value === 'string') return perValue + perCharacter * value.length;
  // Two functions, so that V8 inlines this one, and most values cost no call.
  return typeof value === 'object' ? weighMembers(value, perCharacter, perValue, limit) : perValue;
}

function weighMembers(value: object | null, perCharacter: number, perValue: number, limit: number): number {
  let sum = perValue;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && sum <= limit; index++)
      sum += weigh(value[index], perCharacter, perValue, limit - sum);
  } else if (!ArrayBuffer.isView(value)) {
    for (const key in value) {
      if (sum > limit) break;
      sum += perCharacter * key.length + weigh(value[key as never], perCharacter, perValue, limit - sum);
    }
  }
  return sum;
}
