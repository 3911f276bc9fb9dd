import type { Notification, ServerCapabilities, ServerEvent } from '@modelcontextprotocol/server';
import { Subscription } from 'rxjs';
import type { Caller } from '../../call/call.types.js';
import { outsideCallers } from '../../support/async-context.js';
import { SetMap } from '../../support/collections.js';
import { nextTurn, shouldYield } from '../../support/event-loop.js';
import { isObject } from '../../support/json.js';
import { type Log, logFailure } from '../../support/log.js';
import { digest } from '../../support/text.js';
import type { ServedApp } from '../endpoint-catalog.js';
import type { ReplicaEvents } from './replica-events.js';

/** Tells MCP clients, on every replica, that something has changed. Changes of tools are announced by themselves. */
export class McpNotifier {
  /** @internal */
  constructor(private readonly notices: Notices) {}

  /** Tells the subscribers of one resource to read it again. */
  resourceUpdated(uri: string): void {
    this.notices.publish({ kind: 'resource_updated', uri });
  }

  resourcesChanged(): void {
    this.notices.publish({ kind: 'resources_list_changed' });
  }

  promptsChanged(): void {
    this.notices.publish({ kind: 'prompts_list_changed' });
  }

  /** For when `server.visible` has changed its mind. */
  toolsChanged(): void {
    this.notices.publish({ kind: 'tools_list_changed' });
  }
}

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

const LISTS = ['tools', 'resources', 'prompts'] as const;
const SUBJECTS = LISTS.map((list) => subjectOf(list));

type List = (typeof LISTS)[number];

/** Tells clients that a list has changed: all of them, or only those of the user whose own list has. */
export class ListNotices {
  constructor(
    private readonly notices: Notices,
    private readonly app: Pick<ServedApp, 'tools' | 'perUser' | 'features'>,
  ) {}

  announceChanges(): Subscription {
    const { tools, perUser, features } = this.app;
    const announce = (list: List, topic?: string): void => this.notices.publish(eventOf(list, topic));
    const all = new Subscription();
    all.add(
      tools.changes$?.subscribe(({ added, removed, updated }) => {
        const shown = updated.length > 0 || [...added, ...removed].some((tool) => tool.expose);
        if (shown) announce('tools');
      }),
    );
    all.add(perUser?.sourcesChanged$.subscribe(() => announce('tools')));
    all.add(
      perUser?.changes$.subscribe(({ topic, isExposed }) => {
        if (isExposed) announce('tools', topic);
      }),
    );
    for (const { listChanges$ } of features)
      all.add(listChanges$?.subscribe(({ list, topic }) => announce(list, topic)));
    return all;
  }

  /** Returns the function that stops listening. */
  listen(caller: Caller, listener: NoticeListener): () => void {
    const { perUser } = this.app;
    const listenToOwn = (): (() => void) => {
      const subjects = perUser
        ?.topicsOf(caller)
        .flatMap((topic) => LISTS.map((list) => subjectOf(list, topic)));
      return this.notices.listen(subjects ?? [], ({ kind }) => listener(eventOf(kind.split('_')[0] as List)));
    };
    let stopOwn: (() => void) | undefined = listenToOwn();
    const stopShared = this.notices.listen(SUBJECTS, (event) => {
      listener(event);
      // A `perUser` server may have been added.
      if (event.kind !== subjectOf('tools') || !perUser?.isUsed || !stopOwn) return;
      stopOwn();
      stopOwn = listenToOwn();
    });
    return () => {
      stopShared();
      stopOwn?.();
      stopOwn = undefined;
    };
  }
}

/** A change for one user goes on the bus as a kind of event of its own, which a replica of an older version ignores. */
function subjectOf(list: List, topic?: string): string {
  return topic ? `${list}_of ${topic}` : `${list}_list_changed`;
}

function eventOf(list: List, topic?: string): ServerEvent {
  return { kind: subjectOf(list, topic) } as ServerEvent;
}
