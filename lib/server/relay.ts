import { randomUUID } from 'node:crypto';
import type { ServerEvent } from '@modelcontextprotocol/server';
import { logFailure } from '../tool/failure.js';
import { isObject, parseJson } from '../tool/json.js';
import type { Log } from '../tool/runtime.js';
import type { McpBus } from './bus.js';

type Listener = (payload: never) => void;

const NOTICES = 'notices';

/**
 * Topics that span the replicas. A message is delivered here first and then put on the bus, so one replica
 * works as before while the bus is down. On the bus it is `{ origin, topic, payload }` as JSON.
 */
export class Relay {
  private readonly origin = randomUUID();
  private readonly topics = new Map<string, Set<Listener>>();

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
    const listeners = this.topics.get(topic) ?? new Set();
    this.topics.set(topic, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.topics.delete(topic);
    };
  }

  publish(topic: string, payload: unknown): void {
    this.deliver(topic, payload);
    const send = async (): Promise<void> =>
      this.bus?.publish(JSON.stringify({ origin: this.origin, topic, payload }));
    send().catch((error: unknown) => logFailure(this.log, 'The bus did not take a message', error));
  }

  private deliver(topic: string, payload: unknown): void {
    for (const listener of this.topics.get(topic) ?? []) {
      try {
        listener(payload as never);
      } catch (error) {
        logFailure(this.log, 'A message from the bus could not be handled', error);
      }
    }
  }
}
