import { isDeepStrictEqual } from 'node:util';
import type { Tool } from '@modelcontextprotocol/client';

const FIELDS = ['title', 'description', 'inputSchema', 'outputSchema'] as const;
const HINTS = ['title', 'readOnlyHint', 'destructiveHint', 'idempotentHint', 'openWorldHint'] as const;

/** What a model, or a user who approves a call, would find changed in a tool. It quotes none of the server's text. */
export function differencesBetween(before: Tool, after: Tool): string[] {
  const fields = FIELDS.filter((field) => !isDeepStrictEqual(before[field], after[field]));
  const hints = HINTS.filter((hint) => before.annotations?.[hint] !== after.annotations?.[hint]).map(
    (hint) =>
      hint === 'title' ? 'annotations.title' : `${hint} (now ${after.annotations?.[hint] ?? 'unset'})`,
  );
  return [...fields, ...hints];
}
