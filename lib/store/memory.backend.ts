import type { StoreBackend } from './store-backend.js';

const SWEEP_MS = 60_000;

/** Values that expire. Those that nobody reads again are found by a sweep, which a write starts now and then. */
export class ExpiringMap<Value> {
  private readonly entries = new Map<string, { value: Value; expiresAt: number }>();
  private sweptAt = Date.now();

  constructor(private readonly onExpired?: (key: string) => void) {}

  get(key: string): Value | undefined {
    const entry = this.entries.get(key);
    return entry && entry.expiresAt > Date.now() ? entry.value : undefined;
  }

  /** Setting `undefined` removes the entry. */
  set(key: string, value: Value | undefined, ttlMs: number): void {
    const { entries } = this;
    const now = Date.now();
    if (value === undefined) entries.delete(key);
    else entries.set(key, { value, expiresAt: now + ttlMs });
    if (now - this.sweptAt < SWEEP_MS) return;
    this.sweptAt = now;
    for (const [other, { expiresAt }] of entries)
      if (expiresAt <= now && entries.delete(other)) this.onExpired?.(other);
  }
}

/** The default store, which ends with its process. */
export class MemoryBackend implements StoreBackend {
  readonly isShared = false;
  private readonly values = new ExpiringMap<string>();

  read(key: string): string | undefined {
    return this.values.get(key);
  }

  write(key: string, value: string | undefined, ttlMs: number): boolean {
    this.values.set(key, value, ttlMs);
    return true;
  }
}
