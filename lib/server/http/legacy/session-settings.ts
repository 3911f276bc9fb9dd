import { RecentMap } from '../../../support/recent-map.js';
import { digest } from '../../../support/text.js';
import type { ReplicaEvents } from '../../replica-events.js';
import type { Session } from './session.js';

/** Replicas of every version share it, so it keeps its name. */
const TOPIC = 'notes';
const MAX_SETTINGS = 50_000;

/**
 * What a 2025 session sets after its start: subscriptions and a log level. Every replica keeps every setting,
 * since the session's stream may be on any of them.
 */
export class SessionSettings {
  private readonly settings = new RecentMap<string, string>(MAX_SETTINGS);

  constructor(private readonly replicas: ReplicaEvents) {
    replicas.on<{ key: string; value?: string }>(TOPIC, ({ key, value }) => this.settings.set(key, value));
  }

  get(session: Session, name: string): string | undefined {
    return this.settings.size === 0 ? undefined : this.settings.get(keyOf(session, name));
  }

  set(session: Session, name: string, value: string | undefined): void {
    this.replicas.publish(TOPIC, { key: keyOf(session, name), value });
  }
}

function keyOf(session: Session, name: string): string {
  return digest(`${session.key} ${name}`);
}
