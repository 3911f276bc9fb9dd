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
