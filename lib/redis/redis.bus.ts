import { Logger } from '@nestjs/common';
import { Redis, type RedisOptions } from 'ioredis';
import type { McpBus } from '../replicas/replica-events.js';
import { checkOptions, count } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import { KeptLog, STDERR_LOG } from '../support/kept-log.js';
import { Share, SharedLimit } from '../support/shared-limit.js';
import { ignore, settlesWithin } from '../support/waiting.js';
import { keyPrefixOf } from './key-prefix.js';
import { watchForSilence } from './silence-watch.js';

/** The options of `RedisBus`. */
export interface RedisBusOptions {
  /**
   * Apps that share a Redis need a channel each, or a `keyPrefix` in the options of ioredis, which goes
   * before the channel. Default: `'nestjs-mcp-tools'`.
   */
  channel?: string;
  /**
   * How much memory the messages that Redis has not confirmed may take, and those that are held for later.
   * Past it, the oldest are dropped with a warning. Default: 16 MiB each.
   */
  maxPendingBytes?: number;
}

const BOOT_WAIT_MS = 2000;
const RETRY_MS = 250;
/** After an outage, the other replicas need a moment to subscribe again. */
const RESEND_AFTER_MS = 4 * RETRY_MS;
/** Until this long after an outage, a replica that has not subscribed again does not count as gone. */
const REJOIN_MS = 5000;
const DEFAULT_MAX_PENDING_BYTES = 16 * 1024 * 1024;

/**
 * Connects replicas through Redis pub/sub. It stores nothing in Redis, and the app keeps running during an
 * outage.
 *
 * Each replica then holds its last 1,000 messages, and sends them when Redis is back. If only one replica is
 * cut off, it misses what the others send meanwhile, so a question that it has asked times out. A Redis that
 * is silent for five seconds counts as down, even if its sockets are open. A message that it had not
 * confirmed may then arrive twice.
 *
 * A replica counts as gone once it has announced its shutdown, or Redis has dropped its subscription. Each
 * replica remembers the last 50,000 answers that it has heard of, so that an answer is not used twice even if
 * the replica that took it dies.
 */
export class RedisBus implements McpBus {
  /** A bus is made outside any app, so its warnings are kept with those of the process. */
  private readonly logger = new KeptLog(new Logger('McpTools'), STDERR_LOG.warnings);
  private readonly channel: string;
  private publisher?: Redis;
  private subscriber?: Redis;
  private readonly backlog: Backlog;
  /** The size of the messages that are sent and not confirmed. */
  private readonly pendingBytes: SharedLimit;
  /** Whether messages are held only because too many are unconfirmed, and so go out as confirmations come. */
  private isCongested = false;
  private hasWarnedOfLoss = false;
  private stopWatching: (() => void)[] = [];
  private resend?: NodeJS.Timeout;
  private down = false;
  private backAt = -Infinity;
  private refusal?: string;

  /** `connection` is a `redis://` URL, or the options of ioredis. Nothing connects before the app boots. */
  constructor(
    private readonly connection: string | RedisOptions,
    { channel = 'nestjs-mcp-tools', maxPendingBytes = DEFAULT_MAX_PENDING_BYTES }: RedisBusOptions = {},
  ) {
    if (!connection)
      throw new Error('RedisBus needs a URL such as redis://localhost:6379, or the options of ioredis.');
    withErrorPrefix('RedisBus: maxPendingBytes', () => checkOptions(count, maxPendingBytes));
    // ioredis puts its prefix before keys only, and a channel is none.
    this.channel = keyPrefixOf(connection) + channel;
    this.pendingBytes = new SharedLimit(maxPendingBytes);
    this.backlog = new Backlog(maxPendingBytes);
  }

  async subscribe(listener: (message: string) => void, replicaId = ''): Promise<void> {
    const publisher = (this.publisher = this.connect());
    const subscriber = (this.subscriber = this.connect());
    this.stopWatching = [publisher, subscriber].map((client) =>
      watchForSilence(client, () => this.reconnect()),
    );
    publisher.on('ready', () => {
      clearTimeout(this.resend);
      this.resend = setTimeout(() => this.sendHeld(), RESEND_AFTER_MS).unref();
    });
    subscriber.on('message', (_channel, message) => listener(message));
    subscriber.on('close', () => this.note(new Error('the connection closed')));
    const subscribed = new Promise<void>((resolve) => {
      subscriber.on('error', () => resolve());
      subscriber.on('ready', () => {
        subscriber
          .subscribe(this.channel, this.channelOf(replicaId))
          .then(
            () => {
              if (this.down) this.backAt = performance.now();
              this.note();
            },
            (error: Error) => this.note(error),
          )
          .finally(resolve);
      });
    });
    const ready = new Promise((resolve) => publisher.once('ready', resolve).once('error', resolve));
    await settlesWithin(BOOT_WAIT_MS, Promise.all([subscribed, ready]));
  }

  publish(message: string): void {
    if (!this.publisher) return;
    const numbered = this.backlog.messageOf(message);
    if (this.publisher.status !== 'ready') return void this.backlog.add(numbered);
    if (!this.isCongested && this.trySend(this.publisher, numbered)) return;
    this.isCongested = true;
    if (this.backlog.add(numbered) || this.hasWarnedOfLoss) return;
    this.hasWarnedOfLoss = true;
    this.logger.warn('Redis does not keep up, so some messages will not reach other replicas.');
  }

  /** Each replica subscribes to a channel of its own, on which nothing is sent. Redis drops that when the replica ends. */
  async hasReplica(replicaId: string): Promise<boolean | undefined> {
    if (this.down || performance.now() - this.backAt < REJOIN_MS) return undefined;
    const [, subscribers] = (await this.publisher?.pubsub('NUMSUB', this.channelOf(replicaId))) ?? [];
    return subscribers === undefined ? undefined : Number(subscribers) > 0;
  }

  async close(): Promise<void> {
    const { publisher, subscriber } = this;
    this.publisher = this.subscriber = undefined;
    clearTimeout(this.resend);
    for (const stop of this.stopWatching) stop();
    if (publisher?.status === 'ready') await settlesWithin(RETRY_MS, publisher.quit()).catch(ignore);
    for (const client of [publisher, subscriber]) client?.disconnect();
  }

  private channelOf(replicaId: string): string {
    return `${this.channel}:${replicaId}`;
  }

  /** Returns false, and sends nothing, if too much is unconfirmed. */
  private trySend(publisher: Redis, message: Message): boolean {
    const share = new Share(this.pendingBytes);
    if (!share.tryResize(message.bytes)) return false;
    publisher.publish(this.channel, message.text).then(
      () => {
        share.resize(0);
        if (this.isCongested) this.sendHeld();
      },
      (error: Error) => {
        share.resize(0);
        this.isCongested = false;
        this.backlog.add(message);
        if (error.name !== 'ReplyError' || error.message === this.refusal) return;
        this.refusal = error.message;
        this.logger.warn(`Redis refuses to publish, so nothing reaches other replicas: ${error.message}`);
      },
    );
    return true;
  }

  private sendHeld(): void {
    const { publisher, backlog } = this;
    if (publisher?.status !== 'ready') return;
    while (backlog.first && this.trySend(publisher, backlog.first)) backlog.removeFirst();
    this.isCongested = backlog.first !== undefined;
  }

  /** Treats silence as an outage, so that unconfirmed messages fail into the backlog and a failover is followed. */
  private reconnect(): void {
    this.note(new Error('it has stopped answering'));
    for (const client of [this.publisher, this.subscriber]) client?.disconnect(true);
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
    if (error) {
      const warning = `Redis is away (${error.code ?? error.message}). Plain calls go on; answers, cancellations and notices wait.`;
      return this.logger.warn(warning, { topic: this.channel });
    }
    this.hasWarnedOfLoss = false;
    this.logger.log('Redis is back.');
    this.logger.settle(this.channel);
  }
}

const MAX_HELD = 1000;
/** About what ioredis keeps for a command, besides its text. */
const COMMAND_BYTES = 1024;

interface Message {
  readonly text: string;
  readonly bytes: number;
  /** Counts up in the order of publishing. */
  readonly number: number;
}

/** The latest messages that could not be published, in their order. It keeps 1,000, and fewer if they are large. */
class Backlog {
  private readonly held: Message[] = [];
  private bytes = 0;
  private numbered = 0;

  constructor(private readonly maxBytes: number) {}

  get first(): Message | undefined {
    return this.held[0];
  }

  messageOf(text: string): Message {
    return { text, bytes: Buffer.byteLength(text) + COMMAND_BYTES, number: this.numbered++ };
  }

  /** Returns false if a message was dropped. One that fails late goes before the newer ones that are held already. */
  add(message: Message): boolean {
    const { held } = this;
    const isLast = message.number > (held.at(-1)?.number ?? -1);
    held.splice(isLast ? held.length : held.findIndex(({ number }) => number > message.number), 0, message);
    this.bytes += message.bytes;
    const count = held.length;
    while (held.length > MAX_HELD || (this.bytes > this.maxBytes && held.length > 1)) this.removeFirst();
    return held.length === count;
  }

  removeFirst(): void {
    this.bytes -= this.held.shift()?.bytes ?? 0;
  }
}
