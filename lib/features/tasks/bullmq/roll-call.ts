import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { connect } from '../../../redis/connect.js';
import { watchForSilence } from '../../../redis/silence-watch.js';
import { ignore, settlesWithin } from '../../../support/waiting.js';
import type { BullMqQueueOptions } from './bullmq.options.js';

const ANSWER_MS = 1000;
/** After an outage, the other workers get this long to subscribe again, or the `lockDuration` if that is less. */
const REJOIN_MS = 5000;
/** A worker that is connected and never answers, as on a machine that has vanished, is dead after this many locks. */
const SILENT_LOCKS = 10;

/**
 * Asks all workers whether one of them has a job. A lapsed lock does not show that its worker is dead, since it also
 * lapses while Redis is away or the worker is paused. But Redis drops the subscription of a process that has ended, and
 * says how many have got a message. So a job is nobody's once that many have denied having it.
 */
export class RollCall {
  private readonly subscriber: Redis;
  private readonly channel: string;
  private readonly lockMs: number;
  private readonly stopWatching: () => void;
  /** This worker's open questions, each with the listener for its answers. */
  private readonly asked = new Map<string, (isHeld: boolean) => void>();
  private subscribedAt = Infinity;
  /** The first and the last of the latest roll calls that some worker has not answered. */
  private silence?: { since: number; until: number };

  constructor(
    { connection, prefix, name, lockDuration }: Required<BullMqQueueOptions>,
    private readonly publisher: Redis,
    private readonly holds: (id: string) => boolean,
  ) {
    this.channel = `${prefix}:${name}:mcp-roll-call`;
    this.lockMs = lockDuration;
    const subscriber = (this.subscriber = connect(connection, {
      autoResubscribe: false,
      commandTimeout: undefined,
    }));
    subscriber.on('error', ignore).on('close', () => (this.subscribedAt = Infinity));
    subscriber.on('message', (_channel: string, message: string) => this.hear(message));
    subscriber.on('ready', () => {
      const note = (): unknown => (this.subscribedAt = performance.now());
      // If Redis allows this user no pub/sub, publishing fails too, and the lock alone decides.
      subscriber.subscribe(this.channel).then(note, note);
    });
    this.stopWatching = watchForSilence(subscriber, () => subscriber.disconnect(true));
  }

  /** Whether another worker has the job, or may have it. */
  async isHeld(id: string): Promise<boolean> {
    if (performance.now() - this.subscribedAt < Math.min(REJOIN_MS, this.lockMs)) return true;
    const answer = await this.ask(id);
    if (answer === 'no') this.silence = undefined;
    if (answer !== 'silence') return answer === 'yes';
    const now = performance.now();
    const isOngoing = this.silence && now - this.silence.until < this.lockMs + REJOIN_MS;
    this.silence = { since: isOngoing ? (this.silence?.since ?? now) : now, until: now };
    return now - this.silence.since < SILENT_LOCKS * this.lockMs;
  }

  close(): void {
    this.stopWatching();
    this.subscriber.disconnect();
  }

  private async ask(id: string): Promise<'yes' | 'no' | 'silence'> {
    const ticket = randomUUID();
    const answers: boolean[] = [];
    let onAnswer = ignore;
    this.asked.set(ticket, (isHeld) => (answers.push(isHeld), onAnswer()));
    const workers = await this.publisher.publish(this.channel, `ask ${ticket} ${id}`).catch(() => 0);
    const isSettled = (): boolean => answers.includes(true) || answers.length >= workers;
    if (!isSettled())
      await settlesWithin(
        ANSWER_MS,
        new Promise<void>((resolve) => (onAnswer = () => isSettled() && resolve())),
      );
    this.asked.delete(ticket);
    return answers.includes(true) ? 'yes' : isSettled() ? 'no' : 'silence';
  }

  private hear(message: string): void {
    const [word, ticket = '', id = ''] = message.split(' ');
    if (word !== 'ask') return this.asked.get(ticket)?.(word === 'yes');
    const answer = !this.asked.has(ticket) && this.holds(id) ? 'yes' : 'no';
    this.publisher.publish(this.channel, `${answer} ${ticket}`).catch(ignore);
  }
}
