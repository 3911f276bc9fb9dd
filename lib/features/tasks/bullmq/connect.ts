import { Redis, type RedisOptions } from 'ioredis';
import type { BullMqQueueOptions } from './bullmq.options.js';

const RETRY_MS = 250;

/** Sends the commands of one turn of the event loop in one write, since a write costs more than a command. */
class GatheringRedis extends Redis {
  override sendCommand(...args: Parameters<Redis['sendCommand']>): unknown {
    const { stream } = this;
    if (this.status === 'ready' && !stream.writableCorked) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    return super.sendCommand(...args);
  }
}

/** A client that keeps trying to connect, whatever the app's own options say. */
export function connect(connection: BullMqQueueOptions['connection'], own: RedisOptions): Redis {
  const given = typeof connection === 'string' ? { url: connection } : connection;
  const { url, ...options } = ('duplicate' in given ? (given as Redis).options : given) as RedisOptions & {
    url?: string;
  };
  const all = {
    ...options,
    keyPrefix: '',
    lazyConnect: false,
    keepAlive: 10_000,
    disconnectTimeout: 0,
    retryStrategy: () => RETRY_MS,
    ...own,
  };
  return url ? new GatheringRedis(url, all as never) : new GatheringRedis(all as never);
}
