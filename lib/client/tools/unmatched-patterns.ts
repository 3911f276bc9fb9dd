import picomatch from 'picomatch';
import { quote } from '../../support/text.js';
import { type Selection, selection } from '../../tool/tool-filter.js';
import { fileWidePatterns, type ToolOverrides } from '../server-entry.js';

/**
 * Says why a tool is withheld, while a rule that restricts a tool by its exact name matches nothing. That tool may have
 * been renamed, and any tool that the entry does not name may be it.
 */
export function renameSuspicion(
  names: ReadonlySet<string>,
  { include = [], tools = {} }: Selection & { tools?: ToolOverrides },
): ((name: string) => string | undefined) | undefined {
  const [lost] = Object.entries(tools).flatMap(([key, { scopes, decorators, confirm, fixed = {} }]) => {
    const restricts = scopes?.length || decorators?.length || confirm || Object.keys(fixed).length > 0;
    return restricts && !names.has(key) && !picomatch.scan(key).isGlob ? [key] : [];
  });
  if (lost === undefined) return undefined;
  const why = `the rule for ${quote(lost)} matches no tool, and this may be that tool under a new name. Correct or remove the rule, or name this tool in include.`;
  return (name) => (Object.hasOwn(tools, name) || include.includes(name) ? undefined : why);
}

/** Names the patterns that match none of a server's tools. A misspelt one would otherwise restrict nothing, in silence. */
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
