import type { CodeOptions } from 'ajv';
import { attempt } from '../../support/errors.js';

type RegExpEngine = NonNullable<CodeOptions['regExp']>;

const MAX_LENGTH = 2000;
const MAX_UNICODE_CLASSES = 50;
const LAZY_LOOP = /(?:[*+]|,\})\?/;

/** Syntax of Python, Go, Rust, Java or .NET, which JavaScript refuses or takes for something else. */
const FOREIGN_SYNTAX = [
  /\(\?(?![:=!]|<[=!A-Za-z_])/, // Flags, `(?P<name>`, atomic groups and comments
  /[*+?}]\+/, // Possessive loops, once `\p{L}` and classes are out of the way
  /\{,\d+\}/,
];
const FOREIGN_ESCAPE = /^\\(?:[ACEGHKNQRUVXZaeghz]|x\{|[pP](?!\{))/;
const FOREIGN_CLASS = /^\[(?:\^?\]|.*(?:\[:|&&|--|-\[))/s;
const ESCAPES = /\\(?:[pPux]\{[^}]{0,60}\}|[^])/g;
/** What matches more in other languages than in JavaScript, once a text has more than printable ASCII. */
const WIDER_ELSEWHERE = /\\[wdsb]|[.$]/i;
/** What reads a character beyond U+FFFF as two without the `u` flag, or means something else without it. */
const NEEDS_ITS_FLAGS = /\\[SWDpP]|\\u(?:\{|[dD][89a-fA-F])|\[\^|[\u{d800}-\u{dfff}\u{10000}-\u{10ffff}]/u;

/** A check that reaches this pattern throws, which leaves the value for the remote server to check. */
const TOO_COSTLY = {
  test(): boolean {
    throw new Error('one of its patterns is too costly to compile');
  },
  toString: () => 'a costly pattern',
};

/** Ajv's engine for the patterns of the app's own schemas. */
export const OWN_PATTERNS: RegExpEngine = Object.assign(tolerantRegExp, { code: 'tolerantRegExp' });
/** Ajv's engine for a remote's patterns. A match throws where its verdict cannot be trusted. */
export const REMOTE_PATTERNS: RegExpEngine = Object.assign(boundedRegExp, { code: 'boundedRegExp' });

/** Whether a pattern was written for the engine of another language. */
export function isForeignPattern(pattern: string): boolean {
  if (pattern.length > MAX_LENGTH) return false;
  if (pattern.match(ESCAPES)?.some((escape) => FOREIGN_ESCAPE.test(escape))) return true;
  const { classes, rest } = partsOf(pattern);
  return classes.some((one) => FOREIGN_CLASS.test(one)) || FOREIGN_SYNTAX.some((sign) => sign.test(rest));
}

/** Whether a client, which compiles a pattern with the `u` flag, accepts every text that it has matched here. */
export function isPortablePattern(pattern: string, wasUnicode: boolean): boolean {
  if (!wasUnicode && (NEEDS_ITS_FLAGS.test(pattern) || partsOf(pattern).rest.includes('.'))) return false;
  return attempt(() => new RegExp(pattern, 'u')) !== undefined;
}

/** A pattern's character classes, and the rest of it, with a `_` for each escape and class. */
function partsOf(pattern: string): { classes: string[]; rest: string } {
  const classes: string[] = [];
  const rest = pattern.replace(ESCAPES, '_').replace(/\[[^\]]*\]?/g, (one) => (classes.push(one), '_'));
  return { classes, rest };
}

/** Patterns written for other languages often hold escapes that JavaScript's Unicode mode refuses. */
function tolerantRegExp(pattern: string, flags: string): RegExp {
  return attempt(() => new RegExp(pattern, flags)) ?? new RegExp(pattern);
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
  const search = new RegExp(`^(?:[^]|(?!))*?(?:${pattern})`, given.flags);
  // Without the `u` flag, `\p{Han}` is just those letters.
  const isMisread = classes > 0 && !given.unicode;
  const mayBeWider = WIDER_ELSEWHERE.test(pattern);
  return {
    test(text: string): boolean {
      if (search.test(text)) return true;
      if (!isMisread && !(mayBeWider && /[^ -~]/.test(text))) return false;
      throw new Error("one of its patterns may match more in the server's language than in JavaScript");
    },
    toString: () => String(search),
  } as ReturnType<RegExpEngine>;
}
