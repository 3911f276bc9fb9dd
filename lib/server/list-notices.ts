import type { ServerEvent } from '@modelcontextprotocol/server';
import { Subscription } from 'rxjs';
import type { Caller } from '../call/call.types.js';
import type { NoticeListener, Notices } from './notices.js';
import type { ServedApp } from './served-app.js';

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
