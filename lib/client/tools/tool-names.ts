import { quote } from '../../support/text.js';
import { type Selection, selection } from '../../tool/tool-filter.js';
import { couldStartWith, looksAltered, modelSafeName } from '../../tool/tool-name.js';
import type { ToolOverrides } from '../server-entry.js';

/** How the names that a server has for its tools become names in the registry. */
export class ToolNames {
  /** Whether `include` and `exclude` let one of the server's names through. */
  readonly isSelected: (name: string) => boolean;
  private readonly prefix?: string;
  /** The names that overrides give, by the server's own. */
  private readonly given: Map<string, string>;
  private readonly taken: Set<string>;

  constructor(source: Selection & { namePrefix?: string; tools?: ToolOverrides }) {
    this.isSelected = selection(source);
    this.prefix = source.namePrefix;
    const overrides = Object.entries(source.tools ?? {});
    this.given = new Map(overrides.flatMap(([own, { name }]) => (name ? [[own, name]] : [])));
    this.taken = new Set(this.given.values());
  }

  /** The name that a tool gets, unless it is withheld. */
  wantedName(own: string): string {
    return this.given.get(own) ?? (this.prefix === undefined ? own : modelSafeName(this.prefix + own));
  }

  /** Throws for a tool that would pass for one which the app has renamed. */
  registryName(own: string): string {
    const name = this.wantedName(own);
    if (!this.given.has(own) && this.taken.has(name))
      throw new Error(`its entry gives the name ${quote(name)} to another tool.`);
    return name;
  }

  /** The server's own name for a tool of the registry, unless that had to be altered. */
  ownName(name: string): string | undefined {
    for (const [own, given] of this.given) if (given === name) return own;
    const own = name.slice(this.prefix?.length);
    return this.wantedName(own) === name ? own : undefined;
  }

  /** Whether a tool of this server could have the name, going by the entry alone. */
  couldBe(name: string): boolean {
    const { prefix = '' } = this;
    if (this.taken.has(name)) return true;
    if (!couldStartWith(name, prefix)) return false;
    if (looksAltered(name)) return true;
    const own = name.slice(prefix.length);
    return modelSafeName(name) === name && this.isSelected(own) && !this.given.has(own);
  }
}
