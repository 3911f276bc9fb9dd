import type { Problem } from './console.types.js';

/** A warning says what is wrong in its first sentence, and in the others what to do. */
export function problemOf(warning: string): Problem {
  const [, what = warning, fix = ''] = /^(.*?\.) ([A-Z].*)$/s.exec(warning) ?? [];
  return { what, fix };
}
