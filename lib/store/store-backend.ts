/** A Keyv instance of version 5 or 6, over any database. */
export interface KeyvLike {
  get(keys: string[]): Promise<unknown[]>;
  set(key: string, value: string, ttlMs?: number): Promise<unknown>;
  delete(key: string): Promise<unknown>;
}

/**
 * What the option `store` takes: a `RedisStore`, or a Keyv instance. Keyv cannot lock a record, so the boot
 * stops if the app also has a `server.bus`. The module does not disconnect a Keyv instance.
 */
export type McpStore = { readonly isShared: true } | KeyvLike;

/** Keeps text under keys, each for a time. A method rejects if it cannot tell how things stand. */
export interface StoreBackend {
  /** Whether several processes can use it at once, because `write` honours `expected`. */
  readonly isShared: boolean;
  open?(): Promise<void>;
  close?(): void;
  read(key: string): Promise<string | undefined> | string | undefined;
  /**
   * Stores a value, or with `undefined` removes the key. A shared store gives false, and changes nothing, unless the key
   * has the value `expected`. That is `''` for a key that must not exist, and `undefined` if any value will do.
   */
  write(key: string, value: string | undefined, ttlMs: number, expected?: string): Promise<boolean> | boolean;
}
