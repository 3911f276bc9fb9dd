import type { SchemaIssue } from './schema.types.js';

const MAX_ISSUES = 20;
const MAX_LINE = 500;

/** One entry for each field, such as `items.0.qty: must be >= 1`, so that a model can correct them. */
export function describeIssues(issues: readonly SchemaIssue[]): string {
  const lines = issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => {
    const field = path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.');
    return (field ? `${field}: ${message}` : message).slice(0, MAX_LINE);
  });
  if (issues.length > MAX_ISSUES) lines.push(`and ${issues.length - MAX_ISSUES} more`);
  return lines.join('; ');
}
