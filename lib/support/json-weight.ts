const VALUE_BYTES = 8;
const CONTAINER_BYTES = 48;

/**
 * Roughly the memory that parsed JSON takes. The length of its text would not do: `{}` is two bytes there, and some
 * fifty on the heap. It does not recurse, since the sender chooses how deeply its data nests.
 */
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

/** How many values there are in `value`, without looking into `except`. */
export function countValues(value: unknown, except?: unknown): number {
  if (typeof value !== 'object' || value === null || value === except) return 1;
  let sum = 1;
  if (Array.isArray(value)) for (const item of value) sum += countValues(item, except);
  else for (const key in value) sum += countValues((value as Record<string, unknown>)[key], except);
  return sum;
}
