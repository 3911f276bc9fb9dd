import type { Notification, ServerCapabilities, ServerEvent } from '@modelcontextprotocol/server';
import { outsideCallers } from '../support/async-context.js';
import { isObject } from '../support/json.js';
import { type Log, logFailure } from '../support/log.js';
import { SetMap } from '../support/set-map.js';
import { digest } from '../support/text.js';
import { nextTurn, shouldYield } from '../support/turns.js';
import type { ReplicaEvents } from './replica-events.js';

export type NoticeListener = (event: ServerEvent) => void;

/** Those who want a subject, looked up when there is a notice about it. */
type Audience = () => Iterable<NoticeListener>;

/** Replicas of every version share it, so it keeps its name. */
const TOPIC = 'notices';
/** After notices have gone out, further ones are gathered for so long. */
const GATHER_MS = 100;
const MAX_GATHERED = 10_000;

/** A URI may be long, and its subject is kept for as long as somebody listens. */
export function resourceSubject(uri: string): string {
  return digest(uri);
}

/**
 * List changes and resource updates, for the clients of every replica. A notice only says "look again", so those
 * about one subject are merged wherever they wait. Only those who want a subject cost anything.
 */
export class Notices {
  private readonly audiences = new SetMap<string, Audience>();
  private readonly gathered = new Map<string, ServerEvent>();
  private gathering?: NodeJS.Timeout;
  /** It holds only subjects that somebody here wants. */
  private readonly undelivered = new Map<string, ServerEvent>();
  private delivering?: Promise<void>;

  constructor(
    private readonly replicas: ReplicaEvents,
    private readonly log: Log,
  ) {
    replicas.on<unknown>(TOPIC, (event) => isObject(event) && this.receive(event as ServerEvent));
  }

  publish(event: ServerEvent): void {
    this.gathered.set(event.kind === 'resource_updated' ? ` ${event.uri}` : event.kind, event);
    if (this.gathered.size >= MAX_GATHERED) this.sendGathered();
    if (!this.gathering) this.gatherFor(0);
  }

  /** Returns the function that stops listening. */
  listen(subjects: readonly string[], listener: NoticeListener): () => void {
    return this.addAudience(subjects, () => [listener]);
  }

  /** Like `listen`, for listeners that come and go. */
  addAudience(subjects: readonly string[], audience: Audience): () => void {
    for (const subject of subjects) this.audiences.add(subject, audience);
    return () => subjects.forEach((subject) => this.audiences.delete(subject, audience));
  }

  /** Sends what waits. */
  async flush(): Promise<void> {
    clearTimeout(this.gathering);
    this.gathering = undefined;
    this.sendGathered();
    await this.delivering;
  }

  private readonly gatherFor = outsideCallers((ms: number): void => {
    this.gathering = setTimeout(() => {
      this.gathering = undefined;
      if (this.gathered.size > 0) this.gatherFor(GATHER_MS);
      this.sendGathered();
    }, ms).unref();
  });

  private sendGathered(): void {
    const events = [...this.gathered.values()];
    this.gathered.clear();
    for (const event of events) this.replicas.publish(TOPIC, event);
  }

  private receive(event: ServerEvent): void {
    const subject = event.kind === 'resource_updated' ? resourceSubject(event.uri) : event.kind;
    if (this.audiences.get(subject).size === 0) return;
    this.undelivered.set(subject, event);
    this.delivering ??= this.deliver();
  }

  private readonly deliver = outsideCallers(async (): Promise<void> => {
    // The rest of a burst from the bus arrives first.
    await nextTurn();
    // A subject that is set again meanwhile comes round again.
    for (const [subject, event] of this.undelivered) {
      this.undelivered.delete(subject);
      for (const audience of [...this.audiences.get(subject)]) {
        for (const listener of [...audience()]) {
          this.tell(listener, event);
          // Awaited either way, since the SDK writes in promise jobs, which have to count against the slice.
          await (shouldYield() && nextTurn());
        }
      }
    }
    this.delivering = undefined;
  });

  private tell(listener: NoticeListener, event: ServerEvent): void {
    try {
      listener(event);
    } catch (error) {
      logFailure(this.log, 'A notice could not be sent', error);
    }
  }
}

/** The notification for an event, unless the endpoint does not offer what it is about. */
export function notificationOf(event: ServerEvent, offered: ServerCapabilities): Notification | undefined {
  if (event.kind === 'resource_updated') {
    return offered.resources && { method: 'notifications/resources/updated', params: { uri: event.uri } };
  }
  const list = event.kind.replace('_list_changed', '');
  return list in offered ? { method: `notifications/${list}/list_changed` } : undefined;
}
