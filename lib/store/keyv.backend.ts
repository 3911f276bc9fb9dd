import { ignore, settlesWithin } from '../support/waiting.js';
import { ExpiringMap } from './memory.backend.js';
import type { KeyvLike, StoreBackend } from './store-backend.js';

const PREFIX = 'nestjs-mcp-tools:';
/** A key that is always there. */
const MARK = `${PREFIX}mark`;
const MARK_TTL_MS = 365 * 86_400_000;
const COMMAND_MS = 5000;

/**
 * A store on Keyv, for one process. Keyv is made for caches, and reports an outage as a missing key, which would sign
 * every user out. So each read also asks for `MARK`, in the same query, and a key counts as missing only if that came back.
 */
export class KeyvBackend implements StoreBackend {
  readonly isShared = false;
  /** Keyv's SQL stores remove an expired row only when it is read, so each is read once more. */
  private readonly written = new ExpiringMap<true>((key) => {
    this.cleaning = this.cleaning.then(() => this.keyv.get([PREFIX + key])).then(ignore, ignore);
  });
  private cleaning = Promise.resolve();

  constructor(private readonly keyv: KeyvLike) {}

  read(key: string): Promise<string | undefined> {
    return inTime(async () => {
      for (const isLastTry of [false, true]) {
        const [value, mark] = await this.keyv.get([PREFIX + key, MARK]);
        if (typeof value === 'string') return value;
        if (mark) return undefined;
        if (!isLastTry) await this.keyv.set(MARK, 'there', MARK_TTL_MS);
      }
      throw new Error('Keyv gives nothing back, not even what it has just been given');
    });
  }

  /** Keyv may not report a failed write either, so the key is read back. */
  async write(key: string, value: string | undefined, ttlMs: number): Promise<boolean> {
    const { keyv } = this;
    await inTime(() =>
      value === undefined ? keyv.delete(PREFIX + key) : keyv.set(PREFIX + key, value, ttlMs),
    );
    // The margin covers the time that the write has taken.
    this.written.set(key, value === undefined ? undefined : true, ttlMs + COMMAND_MS);
    if ((await this.read(key)) !== value) throw new Error('Keyv has not stored a change');
    return true;
  }
}

async function inTime<Value>(command: () => Promise<Value>): Promise<Value> {
  const outcome = command();
  if (await settlesWithin(COMMAND_MS, outcome)) return outcome;
  throw new Error('Keyv does not answer');
}
