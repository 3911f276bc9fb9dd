import { aFunction, count, options } from '../../support/check-options.js';
import { filterShape, optionsCheck } from '../../tool/tool-filter.js';

/** Gives one vector for each text, in the same order. */
export type Embed = (
  texts: string[],
  options: { signal: AbortSignal },
) => readonly ArrayLike<number>[] | PromiseLike<readonly ArrayLike<number>[]>;

/** How the app's tools are searched. */
export interface McpSearchOptions {
  /**
   * Adds search by embeddings. It gets every query, and the text of each tool once in each process, including
   * the tools of users' own servers. If it fails, or takes more than five seconds, the search goes by words
   * alone, and the failure is logged.
   */
  embed?: Embed;
}

export const searchSettings = options({ embed: aFunction }).partial();

export const checkSearchOptions = optionsCheck('search', { ...filterShape, limit: count });
