import picomatch from 'picomatch';
import type { RemoteToolOptions } from './remote-tool.js';

/** Whether `include` and `exclude` let a name through. A name is no path: `*` matches any text. */
export function selection({ include, exclude = [] }: RemoteToolOptions): (name: string) => boolean {
  const flat = (text: string): string => text.replace(/[/\\\n\r\u2028\u2029.]/g, encodeSign);
  const matcher = (patterns: readonly string[]): ((name: string) => boolean) => {
    const matches = picomatch(patterns.map(flat), { nonegate: true });
    return (name) => patterns.includes(name) || matches(flat(name));
  };
  const [included, excluded] = [include && matcher(include), matcher(exclude)];
  return (name) => (included?.(name) ?? true) && !excluded(name);
}

/** A character from the private use area, which means nothing to a glob. */
function encodeSign(sign: string): string {
  return String.fromCharCode(0xe000 + (sign.charCodeAt(0) & 0xff));
}
