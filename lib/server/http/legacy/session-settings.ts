import { digest } from '../../../support/text.js';
import type { ReplicaEvents } from '../../replica-events.js';
import type { Session } from './session.js';

const TOPIC = 'notes';
const MAX_NOTES = 50_000;

/**
 * The little that a 2025 session sets after its start: subscriptions and a log level. Every replica keeps
 * every note, since the session's stream may be anywhere. Past a fixed number, the least recently used go.
 */
export class SessionSettings {
  private readonly settings = new Map<string, string>();

  constructor(private readonly replicas: ReplicaEvents) {
    replicas.on<{ key: string; value?: string }>(TOPIC, ({ key, value }) => this.keep(key, value));
  }

  get(session: Session, name: string): string | undefined {
    if (this.settings.size === 0) return undefined;
    const key = keyOf(session, name);
    const value = this.settings.get(key);
    this.keep(key, value);
    return value;
  }

  set(session: Session, name: string, value: string | undefined): void {
    this.replicas.publish(TOPIC, { key: keyOf(session, name), value });
  }

  private keep(key: string, value: string | undefined): void {
    this.settings.delete(key);
    if (value !== undefined) this.settings.set(key, value);
    if (this.settings.size > MAX_NOTES) this.settings.delete(this.settings.keys().next().value as string);
  }
}

function keyOf(session: Session, name: string): string {
  return digest(`${session.key} ${name}`);
}
