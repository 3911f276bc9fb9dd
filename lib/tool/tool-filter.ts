import type { Definition } from '../call/call.types.js';

/** Chooses tools. With both fields, a tool must match both. */
export interface ToolFilter {
  /** `'local'`, or the name of a remote server. */
  source?: string;
  /** Tools with at least one of these tags. */
  tags?: readonly string[];
}

export function matches(definition: Definition, { source, tags }: ToolFilter): boolean {
  return (
    (source === undefined || definition.source === source) &&
    (tags === undefined || tags.some((tag) => definition.tags.includes(tag)))
  );
}
