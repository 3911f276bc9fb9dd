import { z } from 'zod';
import { CONTEXT_ONLY_KEYS, type Definition } from '../call/call.types.js';
import { checkOptions, options } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';

/** Chooses tools. With both fields, a tool must match both. */
export interface ToolFilter {
  /** `'local'`, or the name of a remote server. */
  source?: string;
  /** Tools with at least one of these tags. */
  tags?: readonly string[];
}

export function matches(
  definition: Pick<Definition, 'source' | 'tags'>,
  { source, tags }: ToolFilter,
): boolean {
  return (
    (source === undefined || definition.source === source) &&
    (tags === undefined || tags.some((tag) => definition.tags.includes(tag)))
  );
}

const CALL_KEYS = ['request', 'auth', 'skipGuards', 'signal', 'timeoutMs', 'onProgress', 'onElicit'];

export const filterShape = { source: z.string(), tags: z.array(z.string()) };

/**
 * Makes the check for options that choose tools or name a caller, where a misspelt key would give away every
 * tool. A `ToolContext`, or its spread, passes.
 */
export function optionsCheck(owner: string, shape: z.ZodRawShape): (given: unknown) => void {
  const passed = [...CALL_KEYS, ...CONTEXT_ONLY_KEYS].map((key) => [key, z.unknown()] as const);
  const schema = options({ ...shape, ...Object.fromEntries(passed) }).partial();
  return (given) => withErrorPrefix(owner, () => checkOptions(schema, given));
}

const checkListFilter = optionsCheck('list', filterShape);

export function listMatching<Tool extends Definition>(tools: readonly Tool[], filter: ToolFilter): Tool[] {
  checkListFilter(filter);
  return tools.filter((tool) => matches(tool, filter));
}
