import type { Caller } from '../../../call/call.types.js';
import type { ListNotices } from '../../list-notices.js';
import type { NoticeListener } from '../../notices.js';
import type { ReplicaEvents } from '../../replica-events.js';

/** Replicas of every version share it, so it keeps its name. */
const TOPIC = 'streams';

/** A replica says that it has streams of a session since `rank`, or without one that it has none left. */
interface Claim {
  readonly session: string;
  readonly rank?: string;
}

/** The streams that one session has open on this replica. */
interface Streams {
  /** The newest is the last. */
  readonly open: NoticeListener[];
  /** Gives a notice to the one stream that should have it, if that is here. */
  readonly tell: NoticeListener;
  readonly unlisten: () => void;
  rank: string;
  outranked: boolean;
}

/**
 * The GET streams of 2025 sessions. A session may have several, and each notice must go to only one. That is the
 * newest, since a client often opens it because the older one has died unnoticed.
 */
export class SessionStreams {
  private readonly bySession = new Map<string, Streams>();

  constructor(
    private readonly replicas: ReplicaEvents,
    private readonly lists: ListNotices,
  ) {
    replicas.on<Claim>(TOPIC, (claim) => this.weigh(claim));
  }

  listenerOf(session: string): NoticeListener | undefined {
    return this.bySession.get(session)?.tell;
  }

  /** Returns the undo. */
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
      this.replicas.publish(TOPIC, { session } satisfies Claim);
    };
  }

  private start(session: string, caller: Caller): Streams {
    const tell: NoticeListener = (event) => void (streams.outranked || streams.open.at(-1)?.(event));
    const unlisten = this.lists.listen(caller, tell);
    const streams: Streams = { open: [], tell, unlisten, rank: '', outranked: false };
    this.bySession.set(session, streams);
    return streams;
  }

  /** A replica that hears of a lower rank, or that a rival has gone, claims again. So the highest is left. */
  private weigh({ session, rank }: Claim): void {
    const streams = this.bySession.get(session);
    if (!streams || rank?.endsWith(this.replicas.origin)) return;
    if (rank !== undefined && rank > streams.rank) streams.outranked = true;
    else if (rank === undefined || !streams.outranked) this.claim(session, streams);
  }

  private claim(session: string, streams: Streams): void {
    streams.outranked = false;
    this.replicas.publish(TOPIC, { session, rank: streams.rank } satisfies Claim);
  }
}
