import { LOCAL } from '../call/call.types.js';
import { quote } from '../support/text.js';
import { bindingOf } from '../tool/tool-binding.js';
import { changeBetween, type ToolChange } from '../tool/tool-callback.provider.js';
import { nameClash } from '../tool/tool-name.js';
import type { ToolCallback } from '../tool/tool.types.js';

const MAX_NAMES_SHOWN = 10;

/** A source's tools: from each tool as it was given to the same tool under the app's policy. */
type SourceTools = Map<ToolCallback, ToolCallback>;

/** Tools by name, from many sources. The cost of a change depends on the size of its source, not of the whole index. */
export class ToolIndex {
  private readonly sources = new Map<object, SourceTools>();
  /** All tools of each name, by precedence. Only the first is visible, and the next takes over when it is removed. */
  private readonly claims = new Map<string, ToolCallback[]>();
  private sorted?: readonly ToolCallback[];

  constructor(
    private readonly adopt: (tool: ToolCallback) => ToolCallback,
    private readonly warn: (message: string) => void,
  ) {}

  get(name: string): ToolCallback | undefined {
    return this.claims.get(name)?.[0];
  }

  /** By name, so that the order depends neither on the locale nor on which server answered first. */
  all(): readonly ToolCallback[] {
    return (this.sorted ??= Object.freeze(this.winners([...this.claims.keys()].sort())));
  }

  /** Replaces a source's tools at once. A bad tool's error goes to `skip`, or else is thrown, and nothing changes. */
  replace(
    source: object,
    tools: readonly ToolCallback[],
    skip?: (error: unknown) => void,
  ): ToolChange | undefined {
    const previous: SourceTools = this.sources.get(source) ?? new Map();
    const next = this.admit(previous, tools, skip);
    const names = [...new Set([...previous.values(), ...next.values()].map((tool) => tool.name))];
    const before = this.winners(names);

    for (const [given, tool] of previous) {
      if (!next.has(given)) this.setClaims(tool.name, (claims) => claims.filter((claim) => claim !== tool));
    }
    const added = [...next].flatMap(([given, tool]) => (previous.has(given) ? [] : [tool]));
    for (const tool of added) this.setClaims(tool.name, (claims) => [...claims, tool].sort(byPrecedence));
    this.warnOfHidden(added.map((tool) => tool.name));
    if (next.size > 0) this.sources.set(source, next);
    else this.sources.delete(source);

    const change = changeBetween(before, this.winners(names));
    if (change) this.sorted = undefined;
    return change;
  }

  private admit(
    previous: SourceTools,
    tools: readonly ToolCallback[],
    skip?: (error: unknown) => void,
  ): SourceTools {
    const leaving = new Set(previous.values());
    const locals = new Map<string, ToolCallback>();
    const next: SourceTools = new Map();
    for (const given of new Set(tools)) {
      try {
        const tool = previous.get(given) ?? this.adopt(given);
        if (tool.source === LOCAL) {
          const held = this.get(tool.name);
          const rival = locals.get(tool.name) ?? (held && !leaving.has(held) ? held : undefined);
          if (rival?.source === LOCAL) throw clash(rival, tool);
          locals.set(tool.name, tool);
        }
        next.set(given, tool);
      } catch (error) {
        if (!skip) throw error;
        skip(error);
      }
    }
    return next;
  }

  /** One warning for a whole change, since two servers of the same kind may share thousands of names. */
  private warnOfHidden(names: string[]): void {
    const contested = names.filter((name) => this.claims.get(name)!.length > 1);
    if (contested.length === 0) return;
    const shown = contested.slice(0, MAX_NAMES_SHOWN).map((name) => {
      const [winner, ...hidden] = this.claims.get(name)!.map(ownerOf);
      return `${quote(name)} of ${winner} hides that of ${hidden.join(' and ')}`;
    });
    const more = contested.length > shown.length ? `, and ${contested.length - shown.length} more` : '';
    this.warn(
      `Several tools have one name: ${shown.join(', ')}${more}. Give each server a prefix of its own, or exclude the tool.`,
    );
  }

  private setClaims(name: string, change: (claims: ToolCallback[]) => ToolCallback[]): void {
    const claims = change(this.claims.get(name) ?? []);
    if (claims.length > 0) this.claims.set(name, claims);
    else this.claims.delete(name);
  }

  private winners(names: string[]): ToolCallback[] {
    return names.flatMap((name) => this.get(name) ?? []);
  }
}

/** A local tool wins over a remote one. Among remotes the server's name decides, never the timing. */
function byPrecedence(a: ToolCallback, b: ToolCallback): number {
  if (a.source === b.source) return 0;
  return a.source === LOCAL || (b.source !== LOCAL && a.source < b.source) ? -1 : 1;
}

function ownerOf({ source }: ToolCallback): string {
  return source === LOCAL ? 'the app' : `server ${quote(source)}`;
}

function clash(first: ToolCallback, second: ToolCallback): Error {
  const locationOf = (tool: ToolCallback): string =>
    bindingOf(tool)?.operation.codeLocation ?? 'a registered callback';
  return nameClash(first.name, locationOf(first), locationOf(second));
}
