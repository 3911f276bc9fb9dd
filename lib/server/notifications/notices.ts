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
import type { ReplicaEvents } from '../../replicas/replica-events.js';

/** Tells MCP clients, on every replica, that something has changed. Changes of tools are announced automatically. */
export class McpNotifier {
  /** @internal */
  constructor(private readonly notices: Notices) {}

  /**
   * Tells the subscribers of one resource to read it again. It costs nothing for the clients that have not
   * subscribed to that resource.
   */
  resourceUpdated(uri: string): void {
    this.notices.publish({ kind: 'resource_updated', uri });
  }

  /** Tells clients to list the resources again. */
  resourcesChanged(): void {
    this.notices.publish({ kind: 'resources_list_changed' });
  }

  /** Tells clients to list the prompts again. */
  promptsChanged(): void {
    this.notices.publish({ kind: 'prompts_list_changed' });
  }

  /** Tells clients to list the tools again. Call it when `server.visible` would now decide differently. */
  toolsChanged(): void {
    this.notices.publish({ kind: 'tools_list_changed' });
  }
}

/** Gets a notice: the event that a list has changed, or that a resource has been updated. */
export type NoticeListener = (event: ServerEvent) => void;

/** Gives a subject's listeners at the moment when a notice is delivered. */
type Audience = () => Iterable<NoticeListener>;

const TOPIC = 'notices';
/** After notices have been sent, further ones are collected for this long, and duplicates merged. */
const GATHER_MS = 100;
const MAX_GATHERED = 10_000;

/** The subject of a resource's updates. It is a digest, since a URI may be long and is kept while anyone listens. */
export function resourceSubject(uri: string): string {
  return digest(uri);
}

/**
 * Delivers list changes and resource updates to the clients of every replica. Each notice has a subject: one list, or
 * one resource. A notice only says "fetch it again", so those with the same subject are merged, both before the bus and
 * before delivery. Listeners are indexed by subject, so a notice costs nothing for the others.
 */
export class Notices {
  private readonly audiences = new SetMap<string, Audience>();
  /** Notices that wait to be published. */
  private readonly gathered = new Map<string, ServerEvent>();
  private gathering?: NodeJS.Timeout;
  /** Notices that wait to be delivered, by subject. Only subjects with a listener in this process get in. */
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

  /** Like `listen`, but the listeners are looked up for each notice. */
  addAudience(subjects: readonly string[], audience: Audience): () => void {
    for (const subject of subjects) this.audiences.add(subject, audience);
    return () => subjects.forEach((subject) => this.audiences.delete(subject, audience));
  }

  /** Publishes and delivers all waiting notices, for the shutdown. */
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
    // Let the rest of a burst from the bus arrive, so that it is merged.
    await nextTurn();
    // A `Map` also iterates over entries added meanwhile, so notices that arrive during this loop are delivered too.
    for (const [subject, event] of this.undelivered) {
      this.undelivered.delete(subject);
      for (const audience of [...this.audiences.get(subject)]) {
        for (const listener of [...audience()]) {
          this.notify(listener, event);
          // Always await: the SDK writes in microtasks, and `shouldYield` has to see the time that they take.
          await (shouldYield() && nextTurn());
        }
      }
    }
    this.delivering = undefined;
  });

  private notify(listener: NoticeListener, event: ServerEvent): void {
    try {
      listener(event);
    } catch (error) {
      logFailure(this.log, 'A notice could not be sent', error);
    }
  }
}

/** The MCP notification for a notice, or `undefined` if the endpoint does not declare that capability. */
export function notificationOf(event: ServerEvent, offered: ServerCapabilities): Notification | undefined {
  if (event.kind === 'resource_updated') {
    return offered.resources && { method: 'notifications/resources/updated', params: { uri: event.uri } };
  }
  const list = event.kind.replace('_list_changed', '');
  return list in offered ? { method: `notifications/${list}/list_changed` } : undefined;
}

const LISTS = ['tools', 'resources', 'prompts'] as const;
const SHARED_LIST_SUBJECTS = LISTS.map((list) => listSubject(list));

type List = (typeof LISTS)[number];

/** Turns list changes into notices: for all clients, or only for the user whose `perUser` list has changed. */
export class ListNotices {
  constructor(
    private readonly notices: Notices,
    private readonly app: Pick<ServedApp, 'tools' | 'perUser' | 'features'>,
  ) {}

  /** Publishes a notice for every change, until it is unsubscribed. */
  announceChanges(): Subscription {
    const { tools, perUser, features } = this.app;
    const announce = (list: List, topic?: string): void => this.notices.publish(listEvent(list, topic));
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

  /** Listens to the shared lists, and to the caller's own. Returns a function that stops listening. */
  listen(caller: Caller, listener: NoticeListener): () => void {
    const { perUser } = this.app;
    const listenToOwn = (): (() => void) => {
      const subjects = perUser
        ?.topicsOf(caller)
        .flatMap((topic) => LISTS.map((list) => listSubject(list, topic)));
      return this.notices.listen(subjects ?? [], ({ kind }) =>
        listener(listEvent(kind.split('_')[0] as List)),
      );
    };
    let stopOwn: (() => void) | undefined = listenToOwn();
    const stopShared = this.notices.listen(SHARED_LIST_SUBJECTS, (event) => {
      listener(event);
      // The change may be a new `perUser` server, which gives the caller a new topic to listen to.
      if (event.kind !== listSubject('tools') || !perUser?.isUsed || !stopOwn) return;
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

/** The subject of a list's changes. With a `topic`, it is that of one user's list. */
function listSubject(list: List, topic?: string): string {
  return topic ? `${list}_of ${topic}` : `${list}_list_changed`;
}

function listEvent(list: List, topic?: string): ServerEvent {
  return { kind: listSubject(list, topic) } as ServerEvent;
}
