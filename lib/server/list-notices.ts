import type { ServerEvent } from '@modelcontextprotocol/server';
import { Subscription } from 'rxjs';
import type { Caller } from '../call/call.types.js';
import type { ServedApp } from './endpoint-catalog.js';
import type { NoticeListener, Notices } from './notices.js';

const SUBJECTS = ['tools_list_changed', 'resources_list_changed', 'prompts_list_changed'];
const TOOLS_CHANGED: ServerEvent = { kind: 'tools_list_changed' };

/** Tells clients that a list has changed: all of them, or only those of the user whose own tools have. */
export class ListNotices {
  constructor(
    private readonly notices: Notices,
    private readonly app: Pick<ServedApp, 'tools' | 'perUser'>,
  ) {}

  announceChanges(): Subscription {
    const { notices } = this;
    const { tools, perUser } = this.app;
    const all = new Subscription();
    all.add(
      tools.changes$?.subscribe(({ added, removed, updated }) => {
        const shown = updated.length > 0 || [...added, ...removed].some((tool) => tool.expose);
        if (shown) notices.publish(TOOLS_CHANGED);
      }),
    );
    all.add(perUser?.sourcesChanged$.subscribe(() => notices.publish(TOOLS_CHANGED)));
    all.add(
      perUser?.changes$.subscribe(({ topic, isExposed }) => {
        if (isExposed) notices.publish({ kind: subjectOf(topic) } as ServerEvent);
      }),
    );
    return all;
  }

  /** Returns the function that stops listening. */
  listen(caller: Caller, listener: NoticeListener): () => void {
    const { perUser } = this.app;
    const listenToOwn = (): (() => void) =>
      this.notices.listen(perUser?.topicsOf(caller).map(subjectOf) ?? [], () => listener(TOOLS_CHANGED));
    let stopOwn: (() => void) | undefined = listenToOwn();
    const stopShared = this.notices.listen(SUBJECTS, (event) => {
      listener(event);
      // A `perUser` server may have been added.
      if (event.kind !== TOOLS_CHANGED.kind || !perUser?.isUsed || !stopOwn) return;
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

/** It goes on the bus as a kind of event of its own, which a replica of an older version ignores. */
function subjectOf(topic: string): string {
  return `tools_of ${topic}`;
}
