import type { Caller } from '../../../call/call.types.js';
import { RecentMap } from '../../../support/recent-map.js';
import { digest } from '../../../support/text.js';
import type { ListNotices } from '../../list-notices.js';
import { type NoticeListener, type Notices, resourceSubject } from '../../notices.js';
import type { ReplicaEvents } from '../../replica-events.js';
import { SessionStreams } from './session-streams.js';
import type { Session } from './session.js';

/** Replicas of every version share it, so it keeps its name. */
const TOPIC = 'notes';
const MAX_SETTINGS = 50_000;
const LOG_LEVEL = 'log level';

/** A setting on the bus. Without a value, it is removed. */
interface Change {
  readonly key: string;
  readonly value?: string;
  /** For a subscription: the session's key, and the subject of the notices that it wants. */
  readonly watch?: { readonly session: string; readonly subject: string };
}

/**
 * What a 2025 session sets after its start: subscriptions and a log level. Every replica keeps every setting,
 * since the session's stream may be on any of them.
 */
export class SessionSettings {
  private readonly settings = new RecentMap<string, { value: string; unwatch?: () => void }>(
    MAX_SETTINGS,
    (dropped) => dropped.unwatch?.(),
  );
  private readonly streams: SessionStreams;

  constructor(
    private readonly replicas: ReplicaEvents,
    private readonly notices: Notices,
    lists: ListNotices,
  ) {
    this.streams = new SessionStreams(replicas, lists);
    replicas.on<Change>(TOPIC, (change) => this.apply(change));
  }

  logLevel(session: Session): string | undefined {
    return this.settings.size === 0 ? undefined : this.settings.get(keyOf(session, LOG_LEVEL))?.value;
  }

  setLogLevel(session: Session, value: string): void {
    this.replicas.publish(TOPIC, { key: keyOf(session, LOG_LEVEL), value } satisfies Change);
  }

  watch(session: Session, uri: string, wanted: boolean): void {
    const subscription = { value: 'yes', watch: { session: session.key, subject: resourceSubject(uri) } };
    this.replicas.publish(TOPIC, { key: keyOf(session, uri), ...(wanted && subscription) } satisfies Change);
  }

  /** Gives a session's stream the list changes, and the updates that it subscribes to. Returns the undo. */
  listen({ key }: Session, caller: Caller, listener: NoticeListener): () => void {
    return this.streams.add(key, caller, listener);
  }

  private apply({ key, value, watch }: Change): void {
    const unwatch =
      watch &&
      this.notices.addAudience([watch.subject], () => {
        const listener = this.streams.listenerOf(watch.session);
        // Reading it makes a subscription that is in use outlast those of abandoned sessions.
        return listener && this.settings.get(key) ? [listener] : [];
      });
    this.settings.set(key, value === undefined ? undefined : { value, unwatch });
  }
}

function keyOf(session: Session, name: string): string {
  return digest(`${session.key} ${name}`);
}
