import picomatch from 'picomatch';
import { quote } from '../../support/text.js';

export type Selection = Partial<Record<'include' | 'exclude', readonly string[]>>;

/** For an `include` or `exclude` list, the patterns in it that need not match any of the server's tools. */
const sharedPatterns = new WeakMap<readonly string[], readonly string[]>();

/** Notes which patterns of a list were written for all servers of a config file, and for its host's own tools. */
export function markShared(list: readonly string[] | undefined, patterns: readonly string[]): void {
  if (list) sharedPatterns.set(list, patterns);
}

/** Whether `include` and `exclude` let a name through. A name is no path: `*` matches any text. */
export function selection({ include, exclude = [] }: Selection): (name: string) => boolean {
  const flat = (text: string): string => text.replace(/[/\\\n\r\u2028\u2029.]/g, encodeCharacter);
  const matcher = (patterns: readonly string[]): ((name: string) => boolean) => {
    const matches = picomatch(patterns.map(flat), { nonegate: true });
    return (name) => patterns.includes(name) || matches(flat(name));
  };
  const [included, excluded] = [include && matcher(include), matcher(exclude)];
  return (name) => (included?.(name) ?? true) && !excluded(name);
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
        (pattern) => !sharedPatterns.get(patterns)?.includes(pattern) && !matches(pattern),
      );
      const listed = unmatched.map(quote).join(', ');
      return listed ? [`Its ${option} option has ${listed}, which matches none of its tools.`] : [];
    },
  );
  return sentences.length > 0 ? `${sentences.join(' ')} Use the server's own names.` : undefined;
}

/** Maps a character that globs treat specially to one in the private use area, which they match literally. */
function encodeCharacter(character: string): string {
  return String.fromCharCode(0xe000 + (character.charCodeAt(0) & 0xff));
}
