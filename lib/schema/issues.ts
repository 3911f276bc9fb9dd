import { sizeOf } from '../support/size.js';
import type { SchemaIssue } from './schema.types.js';

/** A validator is stopped after this many problems. Each one takes memory, and a request can hold millions. */
export const MAX_COLLECTED_ISSUES = 100;

/** Up to this size, finding every problem in a value is cheap. */
export const SMALL_SIZE = 1000;
const MAX_ISSUES = 20;
const MAX_LINE = 500;
const MAX_KEY = 100;

/** One entry for each field, such as `items.0.qty: must be >= 1`, so that a model can correct them. */
export function describeIssues(issues: readonly SchemaIssue[]): string {
  const lines = issues.slice(0, MAX_ISSUES).map((issue) => {
    const field = keysOf(issue)
      .map((key) => shorten(key, MAX_KEY))
      .join('.');
    return shorten(field ? `${field}: ${issue.message}` : issue.message, MAX_LINE);
  });
  // A long list may have been cut short, so its length is not the number of problems.
  if (issues.length >= MAX_COLLECTED_ISSUES) lines.push('and many more');
  else if (issues.length > MAX_ISSUES) lines.push(`and ${issues.length - MAX_ISSUES} more`);
  return lines.join('; ');
}

/** Whether a value is so large that a validator has to be stopped before it has found every problem. */
export function isLarge(value: unknown): boolean {
  return sizeOf(value, SMALL_SIZE) > SMALL_SIZE;
}

/** An issue's path, as plain keys. */
export function keysOf({ path = [] }: SchemaIssue): string[] {
  return path.map((step) => String(typeof step === 'object' ? step.key : step));
}

function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
