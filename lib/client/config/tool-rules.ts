import { selection } from '../../tool/tool-selection.js';

/** A host's verdict on the tools that match a glob. Of several rules, the last that matches decides. */
export type ToolRule = readonly [pattern: string, effect: 'allow' | 'ask' | 'deny'];

export interface ToolFilter {
  include?: string[];
  exclude?: string[];
}

/**
 * Turns a rule on a host's full names, such as `mcp__shop__drop_*`, into rules on the names that follow `prefix`.
 * A rule for another server gives none.
 */
export function underPrefix(prefix: string, [pattern, effect]: ToolRule): ToolRule[] {
  const orSkipStar = (rest: string): string[] => (rest.startsWith('*') ? [rest, rest.slice(1)] : [rest]);
  let rests = [pattern.replace(/\*+/g, '*')];
  for (const character of prefix) {
    const next = rests.flatMap(orSkipStar).flatMap((rest) => {
      if (rest.startsWith('*')) return [rest];
      return rest.startsWith(character) || rest.startsWith('?') ? [rest.slice(character.length)] : [];
    });
    rests = [...new Set(next)];
  }
  return rests.filter(Boolean).map((rest) => [rest, effect]);
}

/** An exception to a narrower glob than `*` cannot be said with `include` and `exclude`, so it stays excluded. */
export function filterOf(rules: readonly ToolRule[]): ToolFilter {
  let include: Set<string> | undefined;
  const exclude = new Set<string>();
  for (const [pattern, effect] of rules) {
    if (pattern === '*') {
      include = effect === 'deny' ? new Set() : undefined;
      exclude.clear();
    } else if (effect === 'deny') {
      exclude.add(pattern);
    } else {
      include?.add(pattern);
      exclude.delete(pattern);
    }
  }
  return { include: include && [...include], exclude: exclude.size > 0 ? [...exclude] : undefined };
}

/** Whether the host would ask its user before it runs some tool. A rule for `*` overrides all before it. */
export function asksFirst(rules: readonly ToolRule[]): boolean {
  return rules.reduce((asks, [pattern, effect]) => effect === 'ask' || (asks && pattern !== '*'), false);
}

/** Lets through no tool that one of the filters keeps out. A glob stays only if every `include` has it. */
export function allOf(filters: readonly ToolFilter[]): ToolFilter {
  const includes = filters.flatMap(({ include }) => (include ? [include] : []));
  const excludes = filters.flatMap(({ exclude }) => (exclude ? [exclude] : []));
  const inAll = (item: string): boolean =>
    includes.every(
      (include) =>
        include.includes(item) ||
        include.includes('*') ||
        (!/[*?[{(]/.test(item) && selection({ include })(item)),
    );
  return {
    include: includes.length > 0 ? [...new Set(includes.flat())].filter(inAll) : undefined,
    exclude: excludes.length > 0 ? [...new Set(excludes.flat())] : undefined,
  };
}
