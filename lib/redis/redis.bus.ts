import { Logger } from '@nestjs/common';
import { Redis, type RedisOptions } from 'ioredis';
import type { McpBus } from '../server/bus.js';
import { ignore, settlesWithin } from '../support/waiting.js';

/** The options of `RedisBus`. */
export interface RedisBusOptions {
  /** Apps that share a Redis need a channel each. Default: `'nestjs-mcp-tools'`. */
  channel?: string;
}

const BOOT_WAIT_MS = 2000;
const RETRY_MS = 250;
/** After an outage, the other replicas need a moment to subscribe again. */
const RESEND_AFTER_MS = 4 * RETRY_MS;
const MAX_HELD = 1000;

/**
 * Connects replicas through Redis pub/sub. It stores nothing in Redis, and the app keeps running during an outage.
 */
export class RedisBus implements McpBus {
  private readonly logger = new Logger('McpTools');
  private readonly channel: string;
  private publisher?: Redis;
  private subscriber?: Redis;
  /** The latest messages that could not be published. They are sent again after a reconnect. */
  private held: string[] = [];
  private resend?: NodeJS.Timeout;
  private down = false;
  private refusal?: string;

  /** `connection` is a `redis://` URL, or the options of ioredis. Nothing connects before the app boots. */
  constructor(
    private readonly connection: string | RedisOptions,
    { channel = 'nestjs-mcp-tools' }: RedisBusOptions = {},
  ) {
    if (!connection)
      throw new Error('RedisBus needs a URL such as redis://localhost:6379, or the options of ioredis.');
    this.channel = channel;
  }

  async subscribe(listener: (message: string) => void): Promise<void> {
    const publisher = (this.publisher = this.connect());
    const subscriber = (this.subscriber = this.connect());
    publisher.on('ready', () => {
      clearTimeout(this.resend);
      this.resend = setTimeout(
        () => this.held.splice(0).forEach((message) => this.publish(message)),
        RESEND_AFTER_MS,
      ).unref();
    });
    subscriber.on('message', (_channel, message) => listener(message));
    subscriber.on('close', () => this.note(new Error('the connection closed')));
    const subscribed = new Promise<void>((resolve) => {
      subscriber.on('error', () => resolve());
      subscriber.on('ready', () => {
        subscriber
          .subscribe(this.channel)
          .then(
            () => this.note(),
            (error: Error) => this.note(error),
          )
          .finally(resolve);
      });
    });
    const ready = new Promise((resolve) => publisher.once('ready', resolve).once('error', resolve));
    await settlesWithin(BOOT_WAIT_MS, Promise.all([subscribed, ready]));
  }

  publish(message: string): void {
    this.publisher?.publish(this.channel, message).catch((error: Error) => {
      if (error.name === 'ReplyError' && error.message !== this.refusal) {
        this.refusal = error.message;
        this.logger.error(`Redis refuses to publish, so nothing reaches other replicas: ${error.message}`);
      }
      if (this.held.push(message) > MAX_HELD) this.held.shift();
    });
  }

  async close(): Promise<void> {
    const { publisher, subscriber } = this;
    this.publisher = this.subscriber = undefined;
    clearTimeout(this.resend);
    if (publisher?.status === 'ready') await settlesWithin(RETRY_MS, publisher.quit()).catch(ignore);
    for (const client of [publisher, subscriber]) client?.disconnect();
  }

  private connect(): Redis {
    const { connection } = this;
    const options = {
      lazyConnect: false,
      enableOfflineQueue: false,
      autoResubscribe: false,
      maxRetriesPerRequest: 0,
      keepAlive: 10_000,
      disconnectTimeout: 0,
      retryStrategy: () => RETRY_MS,
    };
    const client =
      typeof connection === 'string'
        ? new Redis(connection, options)
        : new Redis({ ...connection, ...options });
    return client.on('error', (error) => this.note(error));
  }

  /** Logs once when Redis goes down and once when it is back, rather than on every retry. */
  private note(error?: NodeJS.ErrnoException): void {
    if (this.down === Boolean(error) || !this.subscriber) return;
    this.down = !this.down;
    if (error)
      this.logger.warn(
        `Redis is away (${error.code ?? error.message}). Plain calls go on; answers, cancellations and notices wait.`,
      );
    else this.logger.log('Redis is back.');
  }
}
