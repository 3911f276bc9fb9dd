import type { Tool } from '@modelcontextprotocol/client';
import { withoutUndefined } from '../../support/json.js';
import type { LockedServer } from '../lock-file.js';
import { differencesBetween } from '../tools/tool-differences.js';

/** The tools of one server that a team has reviewed. A server that the lock file lacks has none. */
export class LockedTools {
  private readonly forms = new Map<string, Tool[]>();

  constructor(private readonly server?: LockedServer) {
    for (const tool of server?.tools ?? [])
      this.forms.set(tool.name, [...(this.forms.get(tool.name) ?? []), tool]);
  }

  /** How a tool differs from the nearest of its locked forms. `undefined` if it has none. */
  differencesOf(tool: Tool): string[] | undefined {
    const all = this.forms.get(tool.name)?.map((locked) => differencesBetween(locked, tool));
    return all?.sort((a, b) => a.length - b.length)[0];
  }

  /** Throws unless the lock file has the tool as it is listed. No model reads icons, so other ones are only left out. */
  admit(tool: Tool): Tool {
    const differences = this.differencesOf(tool);
    if (differences?.length === 0) return tool;
    if (differences?.join() === 'icons') return withoutUndefined({ ...tool, icons: undefined });
    const why = differences
      ? `it has another ${differences.join(', ')} than in the lock file`
      : `${this.server ? 'it' : 'its server'} is not in the lock file`;
    throw new Error(`${why}. Run nestjs-mcp-tools sync, and review the change.`);
  }
}
