import picomatch from 'picomatch';

export type Selection = Partial<Record<'include' | 'exclude', readonly string[]>>;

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

/** Maps a character that globs treat specially to one in the private use area, which they match literally. */
function encodeCharacter(character: string): string {
  return String.fromCharCode(0xe000 + (character.charCodeAt(0) & 0xff));
}
