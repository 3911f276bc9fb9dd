import { type Observable, Subject } from 'rxjs';
import { type Log, MAX_DELAY_MS } from '../../tool/runtime.js';
import { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { changeBetween, type ToolChange } from '../../tool/tool-change.js';
import { quote } from '../../tool/tool-name.js';
import { messageOf } from '../../tool/tool.error.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { ignore, sleep } from '../../tool/waiting.js';
import type { Link } from '../link/link.js';
import { isNamed } from '../tools/listed-tool.js';
import { remoteTool, type ToolSource } from '../tools/remote-tool.js';
import { selection } from '../tools/tool-selection.js';
import { readAllPages } from '../tools/tool-pages.js';

const MIN_TTL_MS = 1000;
/** Between two lists, so that a flood of notices costs little. */
const REST_MS = 100;

/** The last good list of a server's tools. */
export class RemoteCatalog extends ToolCallbackProvider {
  private readonly changes = new Subject<ToolChange>();
  override readonly changes$: Observable<ToolChange> = this.changes.asObservable();
  /** Whether a list has ever come. */
  known = false;

  /** By the entry as it was listed, so a tool that has not changed is neither rebuilt nor announced. */
  private built = new Map<string, ToolCallback | undefined>();
  private tools: readonly ToolCallback[] = [];
  private readonly isSelected: (name: string) => boolean;
  private reading?: { link: Link; done: Promise<void>; next?: Promise<void> };
  private expiry?: NodeJS.Timeout;

  constructor(
    private readonly source: ToolSource,
    private readonly log: Log,
    private readonly pollMs: number,
  ) {
    super();
    this.isSelected = selection(source);
  }

  getToolCallbacks(): readonly ToolCallback[] {
    return this.tools;
  }

  /** Resolves after a list that was asked for no earlier than now. */
  refresh(link: Link): Promise<void> {
    const { reading } = this;
    if (reading?.link === link) {
      return (reading.next ??= reading.done
        .catch(ignore)
        .then(() => sleep(REST_MS))
        .then(() => (this.reading === reading ? this.start(link) : undefined)));
    }
    return this.start(link);
  }

  /** The link has gone. The tools stay. */
  suspend(): void {
    clearTimeout(this.expiry);
    this.reading = undefined;
  }

  clear(): void {
    this.suspend();
    this.take([]);
    this.changes.complete();
  }

  private start(link: Link): Promise<void> {
    clearTimeout(this.expiry);
    let ttlMs = this.pollMs;
    const done = readAllPages((cursor) => link.client.listPage(cursor, this.source.runtime.limits.timeoutMs))
      .then((list) => {
        if (list.ttlMs) ttlMs = Math.max(list.ttlMs, MIN_TTL_MS);
        if (this.reading === reading) this.take(list.entries);
      })
      .finally(() => {
        if (this.reading !== reading || reading.next) return;
        this.reading = undefined;
        this.expiry = setTimeout(() => link.listener?.toolsChanged(), Math.min(ttlMs, MAX_DELAY_MS)).unref();
      });
    const reading: RemoteCatalog['reading'] & object = (this.reading = { link, done });
    return done;
  }

  private take(entries: unknown[]): void {
    const built: RemoteCatalog['built'] = new Map();
    const names = new Set<string>();
    for (const entry of entries) {
      const name = isNamed(entry) ? entry.name : undefined;
      if (name !== undefined && !this.isSelected(name)) continue;
      const repeated = name !== undefined && names.has(name);
      if (name !== undefined) names.add(name);
      const key = JSON.stringify([entry, repeated]);
      built.set(key, this.built.has(key) ? this.built.get(key) : this.build(entry, repeated));
    }

    const before = this.tools;
    this.known = true;
    this.built = built;
    this.tools = [...built.values()].filter((tool) => tool !== undefined);
    const change = changeBetween(before, this.tools);
    if (change) this.changes.next(change);
  }

  private build(entry: unknown, repeated: boolean): ToolCallback | undefined {
    try {
      if (!isNamed(entry)) throw new Error('it has no name.');
      if (repeated) throw new Error('an earlier tool has that name.');
      return remoteTool(entry, this.source);
    } catch (error) {
      this.log.warn(
        `${isNamed(entry) ? `Its tool ${quote(entry.name)}` : 'A tool'} is left out: ${quote(messageOf(error))}`,
      );
      return undefined;
    }
  }
}
