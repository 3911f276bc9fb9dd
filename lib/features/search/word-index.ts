import type { SearchResult } from 'minisearch';
import { inTurn, mapInTurns } from '../../support/event-loop.js';
import type { ToolDefinition } from '../../tool/tool.types.js';
import loadSearchPackages from './search-packages.cjs';
import { termsOf } from './search-terms.js';
import { textOfTool } from './tool-text.js';

/** How well each tool fits a query. A tool that does not fit at all is left out. */
export type Scores = Map<ToolDefinition, number>;

/** What MiniSearch indexes. It needs the same again to remove a tool. */
interface Entry {
  readonly id: ToolDefinition;
  readonly purpose: string;
  readonly parameters: string;
}

/** Plain BM25. Parameters say less of what a tool is for than its name and description do. */
const SCORING = { bm25: { k: 1.2, b: 0.75, d: 0 }, boost: { parameters: 0.3 } };
/** A long query is scored in steps of this many terms, between which the event loop turns. */
const TERMS_PER_STEP = 16;

/** Finds tools by their words. Its methods must not run at the same time. */
export class WordIndex {
  private readonly entries = new Map<ToolDefinition, Entry>();
  private held?: { shared: object; own: ReadonlySet<ToolDefinition> };
  private readonly packages = loadSearchPackages();
  private readonly termsOf = (text: string): string[] => termsOf(text, this.packages.stem);
  private readonly index = new this.packages.MiniSearch<Entry>({
    fields: ['purpose', 'parameters'],
    tokenize: this.termsOf,
    processTerm: (term) => term,
    searchOptions: { ...SCORING, tokenize: (terms) => terms.split(' ') },
  });

  /**
   * Makes these the index's tools: those of all callers, and one caller's own. Only tools that it does not hold yet are
   * read, and the same `shared` as last time is not even looked through.
   */
  async hold(shared: ReadonlyMap<ToolDefinition, unknown>, own: ReadonlySet<ToolDefinition>): Promise<void> {
    const { entries, index, held } = this;
    const isSame = held?.shared === shared;
    this.held = undefined;
    const gone = [...(isSame ? held.own : entries.keys())].filter(
      (tool) => !shared.has(tool) && !own.has(tool),
    );
    await mapInTurns(gone, (tool) => {
      index.remove(entries.get(tool)!);
      entries.delete(tool);
    });
    const added = [...(isSame ? [] : shared.keys()), ...own].filter((tool) => !entries.has(tool));
    await mapInTurns(added, (tool) => {
      const { name, description, parameters } = textOfTool(tool);
      // One field, so that a word counts as rare or common by all that is said of the tools. The name counts twice.
      const entry = { id: tool, purpose: `${name} ${name} ${description}`, parameters };
      entries.set(tool, entry);
      index.add(entry);
    });
    this.held = { shared, own };
  }

  async scores(query: string): Promise<Scores> {
    const terms = [...new Set(this.termsOf(query))];
    const scores: Scores = new Map();
    // MiniSearch multiplies by the number of terms that match, so a long query would find the longest descriptions.
    // The scores are taken in its filter, which spares it sorting them.
    const filter = ({ id, score, queryTerms }: SearchResult): boolean => {
      scores.set(id, (scores.get(id) ?? 0) + score / queryTerms.length);
      return false;
    };
    for (let start = 0; start < terms.length; start += TERMS_PER_STEP) {
      const step = terms.slice(start, start + TERMS_PER_STEP).join(' ');
      await inTurn(() => this.index.search(step, { filter }));
    }
    return scores;
  }
}
