import type { CodeOptions } from 'ajv';

type RegExpEngine = NonNullable<CodeOptions['regExp']>;

const MAX_LENGTH = 2000;
const MAX_UNICODE_CLASSES = 50;
const LAZY_LOOP = /(?:[*+]|,\})\?/;

/** A check that comes to this pattern throws, and so is left to the remote. */
const TOO_COSTLY = {
  test(): boolean {
    throw new Error('one of its patterns is too costly to compile');
  },
  toString: () => 'a costly pattern',
};

export const OWN_PATTERNS: RegExpEngine = Object.assign(tolerantRegExp, { code: 'tolerantRegExp' });
export const REMOTE_PATTERNS: RegExpEngine = Object.assign(boundedRegExp, { code: 'boundedRegExp' });

/** Patterns written for other languages often hold escapes that JavaScript's Unicode mode refuses. */
function tolerantRegExp(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}

/**
 * A time limit stops a match, but not V8 while it compiles a pattern. Most of that time goes to planning the search
 * for where a match starts, which is exponential: eight `\p{L}` in a row take half a second. So the search is spelt
 * out here, in a form that V8 does not plan for. Outside Unicode mode it also plans for a pattern's own lazy loops.
 */
function boundedRegExp(pattern: string, flags: string): ReturnType<RegExpEngine> {
  const classes = pattern.match(/\\p\{/gi)?.length ?? 0;
  if (pattern.length > MAX_LENGTH || classes > MAX_UNICODE_CLASSES) return TOO_COSTLY;
  const given = tolerantRegExp(pattern, flags);
  if (!given.unicode && LAZY_LOOP.test(pattern)) return TOO_COSTLY;
  return new RegExp(`^(?:[^]|(?!))*?(?:${pattern})`, given.flags);
}
