import type { Redis, RedisOptions } from 'ioredis';
import { z } from 'zod';
import type { StoreBackend } from '../store/store-backend.js';
import { checkOptions, options } from '../support/check-options.js';
import { messageOf, withErrorPrefix } from '../support/errors.js';
import { connect, FAIL_FAST, firstConnection } from './connect.js';
import { watchForSilence } from './silence-watch.js';

/** The options of `RedisStore`. */
export interface RedisStoreOptions {
  /** Apps that share a Redis need a prefix each. Default: `'nestjs-mcp-tools:'`. */
  prefix?: string;
}

/** Its arguments are the new value, its lifetime, and the value that the key must have. `''` stands for none. */
const WRITE = `
if ARGV[3] and (redis.call('GET', KEYS[1]) or '') ~= ARGV[3] then return 0 end
if ARGV[1] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1`;

/** Keeps the module's records in Redis, where all replicas share them. */
export class RedisStore {
  readonly isShared = true;
  private readonly prefix: string;
  private client?: Redis;
  private stopWatching?: () => void;
  private lastError?: Error;

  /** `connection` is a `redis://` URL, or the options of ioredis. Nothing connects before the app boots. */
  constructor(
    private readonly connection: string | RedisOptions,
    given: RedisStoreOptions = {},
  ) {
    if (!connection)
      throw new Error('RedisStore needs a URL such as redis://localhost:6379, or the options of ioredis.');
    withErrorPrefix('RedisStore', () =>
      checkOptions(options({ prefix: z.string().min(1).optional() }), given),
    );
    this.prefix = given.prefix ?? 'nestjs-mcp-tools:';
  }

  /** @internal */
  open(): Promise<void> {
    const client = (this.client = connect(this.connection, FAIL_FAST));
    client.on('error', (error) => (this.lastError = error));
    this.stopWatching = watchForSilence(client, () => client.disconnect(true));
    return firstConnection(client);
  }

  /** @internal */
  close(): void {
    this.stopWatching?.();
    this.client?.disconnect();
  }

  /** @internal */
  async read(key: string): Promise<string | undefined> {
    return (await this.connected().get(this.prefix + key)) ?? undefined;
  }

  /** @internal */
  async write(...[key, value = '', ttlMs, expected]: Parameters<StoreBackend['write']>): Promise<boolean> {
    const client = this.connected();
    const condition = expected === undefined ? [] : [expected];
    try {
      return (await client.eval(WRITE, 1, this.prefix + key, value, ttlMs, ...condition)) === 1;
    } catch (error) {
      // After a failover, this server is a replica. A new connection finds the new primary.
      if (messageOf(error).includes('READONLY')) client.disconnect(true);
      throw error;
    }
  }

  private connected(): Redis {
    if (this.client?.status === 'ready') return this.client;
    const error: NodeJS.ErrnoException | undefined = this.lastError;
    throw new Error(`no connection to Redis${error ? ` (${error.code ?? error.message})` : ''}`);
  }
}
