/** What V8 takes for an object or an array, and for a slot in one, in bytes. */
const CONTAINER = 56;
const SLOT = 16;

/** About how much memory parsed JSON takes. `[{},{},…]` takes over twenty times its text, and a long string the same. */
export function memoryOf(json: unknown): number {
  let sum = 0;
  // No recursion, since the depth may not have been checked yet.
  const containers: object[] = [];
  const count = (value: unknown): void => {
    sum += SLOT + (typeof value === 'string' ? value.length : 0);
    if (typeof value === 'object' && value !== null) containers.push(value);
  };
  count(json);
  for (let next = containers.pop(); next; next = containers.pop()) {
    sum += CONTAINER;
    if (Array.isArray(next)) next.forEach(count);
    else {
      for (const key in next) {
        sum += key.length;
        count(next[key as never]);
      }
    }
  }
  return sum;
}

/** How many values there are in `value`, without looking into `except`. */
export function countValues(value: unknown, except?: unknown): number {
  if (typeof value !== 'object' || value === null || value === except) return 1;
  let sum = 1;
  if (Array.isArray(value)) for (const item of value) sum += countValues(item, except);
  else for (const key in value) sum += countValues((value as Record<string, unknown>)[key], except);
  return sum;
}
