import { randomUUID } from 'node:crypto';
import type { ServerEvent } from '@modelcontextprotocol/server';
import { isObject, parseJson } from '../support/json.js';
import { type Log, logFailure } from '../support/log.js';
import { Slots } from '../support/slots.js';
import type { McpBus } from './bus.js';

interface Listening {
  /** Gone once it has stopped. */
  topic?: string;
  listener(payload: never): void;
}

const NOTICES = 'notices';

/**
 * Topics that span the replicas. A message is delivered here first and then put on the bus, so one replica
 * works as before while the bus is down. On the bus it is `{ origin, topic, payload }` as JSON.
 */
export class ReplicaEvents {
  /** This replica's address. */
  readonly origin: string = randomUUID();
  /** Searched from end to end, since every 2025 call listens for a cancellation and few get one. */
  private readonly listeners = new Slots<Listening>();

  /** List changes and resource updates, in the shape of the SDK's event bus. */
  readonly notices = {
    publish: (event: ServerEvent): void => this.publish(NOTICES, event),
    subscribe: (listener: (event: ServerEvent) => void): (() => void) => this.on(NOTICES, listener),
  };

  constructor(
    private readonly log: Log,
    private readonly bus?: McpBus,
  ) {}

  async start(): Promise<void> {
    await this.bus?.subscribe((text) => {
      const message = parseJson(text);
      if (isObject(message) && message.origin !== this.origin)
        this.deliver(String(message.topic), message.payload);
    });
  }

  async close(): Promise<void> {
    await this.bus?.close?.();
  }

  on<Payload>(topic: string, listener: (payload: Payload) => void): () => void {
    const entry: Listening = { topic, listener };
    const slot = this.listeners.add(entry);
    return () => {
      if (entry.topic !== undefined) this.listeners.delete(slot);
      entry.topic = undefined;
    };
  }

  /** Sends to every replica, this one included. */
  publish(topic: string, payload: unknown): void {
    this.deliver(topic, payload);
    this.putOnBus(topic, payload);
  }

  /** Sends to a topic that only the replica `origin` listens to. If that is this one, the bus is left out. */
  send(origin: string, topic: string, payload: unknown): void {
    if (origin === this.origin) this.deliver(topic, payload);
    else this.putOnBus(topic, payload);
  }

  private putOnBus(topic: string, payload: unknown): void {
    const send = async (): Promise<void> =>
      this.bus?.publish(JSON.stringify({ origin: this.origin, topic, payload }));
    send().catch((error: unknown) => logFailure(this.log, 'The bus did not take a message', error));
  }

  private deliver(topic: string, payload: unknown): void {
    for (const { listener } of this.listeners.where((entry) => entry.topic === topic)) {
      try {
        listener(payload as never);
      } catch (error) {
        logFailure(this.log, 'A message from the bus could not be handled', error);
      }
    }
  }
}
