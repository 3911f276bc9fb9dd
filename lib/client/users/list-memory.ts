import type { RemoteTool, ToolList } from '../tools/tool-factory.js';

/** Adds up the memory of the tool lists of all users of one server. A tool that many of them list counts once. */
export class ListMemory<User> {
  bytes = 0;
  private readonly lists = new Map<User, ToolList>();
  private readonly listers = new Map<RemoteTool, number>();

  has(user: User): boolean {
    return this.lists.has(user);
  }

  /** Replaces the list that is counted for a user. */
  set(user: User, list: ToolList | undefined): void {
    const last = this.lists.get(user);
    if (list === last) return;
    if (list) this.lists.set(user, list);
    else this.lists.delete(user);
    this.count(list, 1);
    this.count(last, -1);
  }

  private count(list: ToolList | undefined, change: 1 | -1): void {
    for (const tool of list?.listed.values() ?? []) {
      const before = this.listers.get(tool) ?? 0;
      const after = before + change;
      if (after > 0) this.listers.set(tool, after);
      else this.listers.delete(tool);
      if (before === 0 || after === 0) this.bytes += change * (tool.bytes ?? 0);
    }
  }
}
