import type { Decorators } from '../../call/operation.js';
import { quote } from '../../support/text.js';
import { isGlob, type Selection, selection } from '../../tool/tool-filter.js';
import { couldStartWith, looksAltered, modelSafeName } from '../../tool/tool-name.js';
import { anyConfirmation } from '../../tool/tool.options.js';
import {
  type AccessRules,
  fileWidePatterns,
  type ToolOverride,
  type ToolOverrides,
} from '../server-entry.js';

/** All the rules for one tool. The decorators stay in groups, one from the entry and one from each override. */
export type ToolRules = Omit<ToolOverride, 'name' | 'decorators'> & { decorators: Decorators[] };

/** Merges a tool's rules. Restrictions add up. For the rest, the override under its own name wins, else the first. */
export function rulesOf(server: AccessRules & { tools?: ToolOverrides }): (name: string) => ToolRules {
  const overrides = Object.entries(server.tools ?? {}).map(([pattern, override]) => ({
    pattern,
    override,
    matches: selection({ include: [pattern] }),
  }));
  return (name) => {
    const matching = overrides.filter(({ matches }) => matches(name));
    const inOrder = matching.map(({ override }) => override);
    const own = matching.find(({ pattern }) => pattern === name)?.override;
    const byPrecedence = own ? [own, ...inOrder] : inOrder;
    return {
      description: byPrecedence.find(({ description }) => description !== undefined)?.description,
      scopes: [...new Set([server, ...inOrder].flatMap(({ scopes = [] }) => scopes))],
      decorators: [server, ...inOrder].flatMap(({ decorators }) => (decorators?.length ? [decorators] : [])),
      fixed: Object.fromEntries(
        [...byPrecedence].reverse().flatMap(({ fixed = {} }) => Object.entries(fixed)),
      ),
      confirm: anyConfirmation(inOrder.flatMap(({ confirm }) => confirm || [])),
    };
  };
}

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

  /** A tool's name in the registry, without the check of `registryName`. */
  wantedName(own: string): string {
    return this.given.get(own) ?? (this.prefix === undefined ? own : modelSafeName(this.prefix + own));
  }

  /** Throws if an override gives this name to another tool, which this one would then pass for. */
  registryName(own: string): string {
    const name = this.wantedName(own);
    if (!this.given.has(own) && this.taken.has(name))
      throw new Error(`its entry gives the name ${quote(name)} to another tool.`);
    return name;
  }

  /** The server's own name for a tool of the registry. `undefined` if the name was altered to be safe for models. */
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

/**
 * If a rule restricts a tool by its exact name and matches nothing, that tool may have been renamed, and would run
 * unrestricted. Every tool that the entry does not name is then withheld. Returns a function that gives the reason for
 * such a tool.
 */
export function possibleRenames(
  names: ReadonlySet<string>,
  { include = [], tools = {} }: Selection & { tools?: ToolOverrides },
): ((name: string) => string | undefined) | undefined {
  const [lost] = Object.entries(tools).flatMap(([key, { scopes, decorators, confirm, fixed = {} }]) => {
    const restricts = scopes?.length || decorators?.length || confirm || Object.keys(fixed).length > 0;
    return restricts && !names.has(key) && !isGlob(key) ? [key] : [];
  });
  if (lost === undefined) return undefined;
  const why = `the rule for ${quote(lost)} matches no tool, and this may be that tool under a new name. Correct or remove the rule, or name this tool in include.`;
  return (name) => (Object.hasOwn(tools, name) || include.includes(name) ? undefined : why);
}

/** Names the patterns that match none of a server's tools. A misspelt one would silently restrict nothing. */
export function unmatchedWarning(
  names: ReadonlySet<string>,
  { include = [], exclude = [], tools = {} }: Selection & { tools?: object },
): string | undefined {
  // This runs for every list, and most patterns are plain names.
  const matches = (pattern: string): boolean =>
    names.has(pattern) || [...names].some(selection({ include: [pattern] }));
  const sentences = Object.entries({ include, exclude, tools: Object.keys(tools) }).flatMap(
    ([option, patterns]) => {
      const unmatched = patterns.filter(
        (pattern) => !fileWidePatterns.get(patterns)?.includes(pattern) && !matches(pattern),
      );
      const listed = unmatched.map(quote).join(', ');
      return listed ? [`Its ${option} option has ${listed}, which matches none of its tools.`] : [];
    },
  );
  return sentences.length > 0 ? `${sentences.join(' ')} Use the server's own names.` : undefined;
}
