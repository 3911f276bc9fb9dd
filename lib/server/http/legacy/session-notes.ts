import { digest } from '../../identity.js';
import type { Relay } from '../../relay.js';
import type { Session } from './session.js';

const TOPIC = 'notes';
const MAX_NOTES = 50_000;

/**
 * The little that a 2025 session sets after its start: subscriptions and a log level. Every replica keeps
 * every note, since the session's stream may be anywhere. Past a fixed number, the least recently used go.
 */
export class SessionNotes {
  private readonly notes = new Map<string, string>();

  constructor(private readonly relay: Relay) {
    relay.on<{ key: string; value?: string }>(TOPIC, ({ key, value }) => this.keep(key, value));
  }

  get(session: Session, name: string): string | undefined {
    if (this.notes.size === 0) return undefined;
    const key = keyOf(session, name);
    const value = this.notes.get(key);
    this.keep(key, value);
    return value;
  }

  set(session: Session, name: string, value: string | undefined): void {
    this.relay.publish(TOPIC, { key: keyOf(session, name), value });
  }

  private keep(key: string, value: string | undefined): void {
    this.notes.delete(key);
    if (value !== undefined) this.notes.set(key, value);
    if (this.notes.size > MAX_NOTES) this.notes.delete(this.notes.keys().next().value as string);
  }
}

function keyOf(session: Session, name: string): string {
  return digest(`${session.key} ${name}`);
}
