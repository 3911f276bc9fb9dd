import type { Caller } from '../../../call/call.types.js';
import { RecentMap } from '../../../support/collections.js';
import { digest } from '../../../support/text.js';
import {
  type ListNotices,
  type NoticeListener,
  type Notices,
  resourceSubject,
} from '../../notifications/notices.js';
import type { ReplicaEvents } from '../../../replicas/replica-events.js';
import type { Session } from './session.js';

const SETTINGS_TOPIC = 'notes';
const MAX_SETTINGS = 50_000;
const LOG_LEVEL = 'log level';

/** A changed setting, as it goes on the bus. Without a `value`, the setting is removed. */
interface Change {
  readonly key: string;
  readonly value?: string;
  /** For a subscription: the session's key, and the subject of the notices that it wants. */
  readonly watch?: { readonly session: string; readonly subject: string };
}

/**
 * What a 2025 client sets after `initialize`: resource subscriptions and a log level. Every replica keeps every
 * setting, since the session's next request or its stream may be on any of them.
 */
export class SessionSettings {
  private readonly settings = new RecentMap<string, { value: string; unwatch?: () => void }>(MAX_SETTINGS, {
    onDropped: (dropped) => dropped.unwatch?.(),
  });
  readonly streams: SessionStreams;

  constructor(
    private readonly replicas: ReplicaEvents,
    private readonly notices: Notices,
    lists: ListNotices,
  ) {
    this.streams = new SessionStreams(replicas, lists);
    replicas.on<Change>(SETTINGS_TOPIC, (change) => this.apply(change));
  }

  logLevel(session: Session): string | undefined {
    return this.settings.size === 0 ? undefined : this.settings.get(keyOf(session, LOG_LEVEL))?.value;
  }

  setLogLevel(session: Session, value: string): void {
    this.replicas.publish(SETTINGS_TOPIC, { key: keyOf(session, LOG_LEVEL), value } satisfies Change);
  }

  watch(session: Session, uri: string, wanted: boolean): void {
    const key = keyOf(session, uri);
    const watch = { session: session.key, subject: resourceSubject(uri) };
    this.replicas.publish(SETTINGS_TOPIC, (wanted ? { key, value: 'yes', watch } : { key }) satisfies Change);
  }

  private apply({ key, value, watch }: Change): void {
    const unwatch =
      watch &&
      this.notices.addAudience([watch.subject], () => {
        const listener = this.streams.listenerOf(watch.session);
        // The `get` marks the subscription as recently used, so that those of abandoned sessions are evicted first.
        return listener && this.settings.get(key) ? [listener] : [];
      });
    this.settings.set(key, value === undefined ? undefined : { value, unwatch });
  }
}

function keyOf(session: Session, name: string): string {
  return digest(`${session.key} ${name}`);
}

const STREAMS_TOPIC = 'streams';

/** A replica has a session's stream. `rank` is its newest one's time and its address, or missing once it has none. */
interface StreamClaim {
  readonly session: string;
  readonly rank?: string;
}

/** The streams that one session has open on this replica. */
interface Streams {
  /** The newest is the last. */
  readonly open: NoticeListener[];
  /** Sends a notice to the newest stream, unless another replica has a newer one. */
  readonly deliver: NoticeListener;
  readonly unlisten: () => void;
  rank: string;
  outranked: boolean;
}

/**
 * The GET streams of 2025 sessions. A session may have several, and each notice must go to only one. That is the
 * newest, since a client often opens it because the older one has died unnoticed.
 */
class SessionStreams {
  private readonly bySession = new Map<string, Streams>();

  constructor(
    private readonly replicas: ReplicaEvents,
    private readonly lists: ListNotices,
  ) {
    replicas.on<StreamClaim>(STREAMS_TOPIC, (claim) => this.onClaim(claim));
  }

  listenerOf(session: string): NoticeListener | undefined {
    return this.bySession.get(session)?.deliver;
  }

  /** Adds a session's newest stream, for list changes and subscribed updates. Returns a function that removes it. */
  add(session: string, caller: Caller, listener: NoticeListener): () => void {
    const streams = this.bySession.get(session) ?? this.start(session, caller);
    streams.open.push(listener);
    streams.rank = `${Date.now()} ${this.replicas.origin}`;
    this.claim(session, streams);
    return () => {
      streams.open.splice(streams.open.indexOf(listener), 1);
      if (streams.open.length > 0) return;
      streams.unlisten();
      this.bySession.delete(session);
      this.replicas.publish(STREAMS_TOPIC, { session } satisfies StreamClaim);
    };
  }

  private start(session: string, caller: Caller): Streams {
    const deliver: NoticeListener = (event) => void (streams.outranked || streams.open.at(-1)?.(event));
    const unlisten = this.lists.listen(caller, deliver);
    const streams: Streams = { open: [], deliver, unlisten, rank: '', outranked: false };
    this.bySession.set(session, streams);
    return streams;
  }

  /**
   * Yields to a newer stream on another replica. If the other's is older or has closed, this replica announces its own
   * again. In the end only the replica with the newest stream is not `outranked`.
   */
  private onClaim({ session, rank }: StreamClaim): void {
    const streams = this.bySession.get(session);
    if (!streams || rank?.endsWith(this.replicas.origin)) return;
    if (rank !== undefined && rank > streams.rank) streams.outranked = true;
    else if (rank === undefined || !streams.outranked) this.claim(session, streams);
  }

  private claim(session: string, streams: Streams): void {
    streams.outranked = false;
    this.replicas.publish(STREAMS_TOPIC, { session, rank: streams.rank } satisfies StreamClaim);
  }
}
