import { z } from 'zod';
import { aFunction, count, options, texts } from '../support/check-options.js';
import { filterShape, optionsCheck, type ToolFilter } from '../tool/tool-filter.js';

/** Gives one vector for each text, in the same order. */
export type Embed = (
  texts: string[],
  options: { signal: AbortSignal },
) => readonly ArrayLike<number>[] | PromiseLike<readonly ArrayLike<number>[]>;

/** How the app's tools are searched. */
export interface McpSearchOptions {
  /** Adds meaning to the words. It gets each tool's text once, and every query. If it fails, the words alone count. */
  embed?: Embed;
}

/** The options of `registry.search`. */
export interface ToolSearchOptions extends ToolFilter {
  /** The most tools to give. Default: 5. */
  limit?: number;
}

/** Offers three small tools that find and call the others. `always` has the names or globs of those to offer anyway. */
export type SearchMode = boolean | { always?: readonly string[] };

export const searchSettings = options({ embed: aFunction }).partial();

export const searchMode = z.union(
  [z.boolean(), options({ always: texts }).partial()],
  'expected true, or { always } with an array of names',
);

export const checkSearchOptions = optionsCheck('search', { ...filterShape, limit: count });
