import { Redis, type RedisOptions } from 'ioredis';
import { settlesWithin } from '../support/waiting.js';

const BOOT_WAIT_MS = 2000;
const RETRY_MS = 250;

/** Sends the commands of one turn of the event loop together, since a socket write costs more than a command. */
class BatchingRedis extends Redis {
  override sendCommand(...args: Parameters<Redis['sendCommand']>): unknown {
    const { stream } = this;
    if (this.status === 'ready' && !stream.writableCorked) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    return super.sendCommand(...args);
  }
}

/** Makes a client that keeps trying to connect, whatever the app's own options say. */
export function connect(connection: string | object, own: RedisOptions): Redis {
  const given = typeof connection === 'string' ? { url: connection } : connection;
  const { url, ...options } = ('duplicate' in given ? (given as Redis).options : given) as RedisOptions & {
    url?: string;
  };
  const all = {
    ...options,
    lazyConnect: false,
    keepAlive: 10_000,
    disconnectTimeout: 0,
    retryStrategy: () => RETRY_MS,
    ...own,
  };
  return url ? new BatchingRedis(url, all as never) : new BatchingRedis(all as never);
}

/** Options with which a command fails at once while Redis is down, and is never sent twice. */
export const FAIL_FAST: RedisOptions = {
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  commandTimeout: 3000,
};

/** Waits a moment for a client's first connection. The app boots without it. */
export async function firstConnection(client: Redis): Promise<void> {
  await settlesWithin(
    BOOT_WAIT_MS,
    new Promise((resolve) => client.once('ready', resolve).once('error', resolve)),
  );
}
