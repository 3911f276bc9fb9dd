import { Subject } from 'rxjs';
import type { ContentChange, ExposedServer, RemoteContent } from '../../resources/remote-content.js';
import type { RemoteServer } from '../remote-server.js';

/** The servers that have `expose: 'all'`, as the endpoints ask for them. */
export class ExposedContent implements RemoteContent {
  readonly changes$ = new Subject<ContentChange>();
  sources: readonly ExposedServer[] = [];

  add({ content, shared, users, loops }: RemoteServer): void {
    this.setSources([...this.sources, content].sort((a, b) => (a.name < b.name ? -1 : 1)));
    // A notice carries no mark, and so would go round a loop of gateways for ever.
    const passOn = (change: ContentChange): void => void (loops.isLoop || this.changes$.next(change));
    shared?.contentChanges$.subscribe((list) => passOn({ list }));
    users?.contentChanged.subscribe(passOn);
  }

  remove({ content }: RemoteServer): void {
    this.setSources(this.sources.filter((other) => other !== content));
  }

  private setSources(sources: readonly ExposedServer[]): void {
    this.sources = sources;
    this.changes$.next({ list: 'resources' });
    this.changes$.next({ list: 'prompts' });
  }
}
