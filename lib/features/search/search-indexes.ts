import MiniSearch, { type SearchResult } from 'minisearch';
import { stem } from 'porter2';
import { resolve, subschemasOf } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { cached, WeakCache } from '../../support/collections.js';
import { inTurn, mapInTurns } from '../../support/event-loop.js';
import { isObject } from '../../support/json.js';
import { type Log, logFailure } from '../../support/log.js';
import { cut, digest } from '../../support/text.js';
import { ignore, settlesWithin } from '../../support/waiting.js';
import type { ToolDefinition } from '../../tool/tool.types.js';
import type { Embed } from './search.options.js';

/** How well each tool fits a query. A tool that does not fit at all is left out. */
export type Scores = Map<ToolDefinition, number>;

/** What MiniSearch indexes of a tool. It is kept, since MiniSearch needs the same entry again to remove it. */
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
  private current?: { shared: object; own: ReadonlySet<ToolDefinition> };
  private readonly index = new MiniSearch<Entry>({
    fields: ['purpose', 'parameters'],
    tokenize: termsOf,
    processTerm: (term) => term,
    searchOptions: { ...SCORING, tokenize: (terms) => terms.split(' ') },
  });

  /**
   * Brings the index to exactly these tools: those that all callers share, and one caller's own. Only new tools are
   * indexed. If `shared` is the same object as last time, it is not scanned.
   */
  async update(
    shared: ReadonlyMap<ToolDefinition, unknown>,
    own: ReadonlySet<ToolDefinition>,
  ): Promise<void> {
    const { entries, index, current } = this;
    const isSame = current?.shared === shared;
    this.current = undefined;
    const gone = [...(isSame ? current.own : entries.keys())].filter(
      (tool) => !shared.has(tool) && !own.has(tool),
    );
    await mapInTurns(gone, (tool) => {
      index.remove(entries.get(tool)!);
      entries.delete(tool);
    });
    const added = [...(isSame ? [] : shared.keys()), ...own].filter((tool) => !entries.has(tool));
    await mapInTurns(added, (tool) => {
      const { name, description, parameters } = textOfTool(tool);
      // Name and description share a field, since BM25 works out how rare a word is for each field. The name counts twice.
      const entry = { id: tool, purpose: `${name} ${name} ${description}`, parameters };
      entries.set(tool, entry);
      index.add(entry);
    });
    this.current = { shared, own };
  }

  async scores(query: string): Promise<Scores> {
    const terms = [...new Set(termsOf(query))];
    const scores: Scores = new Map();
    // MiniSearch multiplies a score by the number of matching terms. Undo that, or a long query would find the longest
    // descriptions. Collecting the scores in its filter saves it from sorting the results.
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

/** Scripts that put no space between words, and Korean, whose words carry their endings. */
const UNSPACED = String.raw`\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}`;
const LETTER = String.raw`[\p{L}\p{M}\p{N}]`;
const RUNS = new RegExp(`((?:(?=[${UNSPACED}])${LETTER})+)|(?:(?![${UNSPACED}])${LETTER})+`, 'gu');
/** The parts of `getHTTPStatus`, `userIDs` and `1password`. */
const PARTS = /\p{Lu}{2,}s(?!\p{Ll})|\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\p{N}+/gu;
const ACCENTS = /[\u0300-\u036f]/g;
const HAN = /\p{sc=Han}/u;
/** Anything longer is a hash or an encoded file. */
const MAX_WORD_LENGTH = 64;

/** English words that say nothing of a text's subject. */
const STOP_WORDS = new Set(
  `a about again also am an and any are as at be because been being both but by can could d did do does doing each
  for from had has have having he her here him his how i if in into is it its just ll m me might more most must my
  myself no nor not of on only or other our own please re s same shall she should so some such t than that the their
  them then there these they this those through to too until us ve very was we were what when where whether which
  while who whom why will with would you your`.split(/\s+/),
);

/**
 * The terms by which a text is indexed or searched for. A name in camel case counts as its parts and as a whole, so
 * that "GitHub" is found by "github". Text without spaces counts as each pair of characters, which needs no dictionary.
 */
export function termsOf(text: string): string[] {
  const terms: string[] = [];
  const plain = text.normalize('NFKD').replace(ACCENTS, '').normalize('NFC');
  for (const [run, unspaced] of plain.matchAll(RUNS)) {
    if (unspaced) terms.push(...pairsOf([...run]));
    else if (run.length <= MAX_WORD_LENGTH) terms.push(...wordsOf(run).map(stem));
  }
  return terms;
}

function wordsOf(run: string): string[] {
  const parts = run.match(PARTS) ?? [];
  const words = parts.length > 1 ? [run, ...parts.filter((part) => part.length > 1)] : [run];
  return words.map((word) => word.toLowerCase()).filter((word) => !STOP_WORDS.has(word));
}

/** Each pair of neighbouring characters, and each Chinese character alone, since that is often a word too. */
function pairsOf(characters: string[]): string[] {
  if (characters.length === 1) return characters;
  const pairs = characters.slice(1).map((character, index) => characters[index] + character);
  return [...pairs, ...characters.filter((character) => HAN.test(character))];
}

/** Within what the common embedding APIs take in one request. */
const BATCH_SIZE = 96;
const MAX_TEXT_LENGTH = 2000;
/** How long a search waits for vectors. Those that come later serve the next search. */
const SEARCH_WAIT_MS = 5000;
const EMBED_TIMEOUT_MS = 60_000;

/** Holds the vector of one text. Tools with the same text share it, and it is collected with the last of them. */
interface Slot {
  readonly text: string;
  vector?: Float32Array;
  /** Set until `embed` has answered for its batch. */
  filling?: Promise<void>;
}

/** Finds tools by their meaning, with the app's `embed` function. */
export class MeaningIndex {
  private readonly slots = new WeakMap<ToolDefinition, Slot>();
  private readonly byText = new WeakCache<Slot>();
  private isFailing = false;

  constructor(
    private readonly embed: Embed,
    private readonly log: Log,
  ) {}

  /** The cosine of each tool with the query, or `undefined` if the vectors cannot be had in time. It never rejects. */
  async scores(query: string, tools: readonly ToolDefinition[]): Promise<Scores | undefined> {
    try {
      const slots = await mapInTurns(tools, (tool) => cached(this.slots, tool, this.findSlot));
      const ready = Promise.all([this.vectorsOf([query]), this.fill(slots)]);
      if (!(await settlesWithin(SEARCH_WAIT_MS, ready)))
        throw new Error(`It has not given all vectors within ${SEARCH_WAIT_MS} ms.`);
      const [[wanted]] = await ready;
      const cosines = await mapInTurns(slots, ({ vector }) => dot(wanted!, vector!));
      this.isFailing = false;
      return new Map(tools.map((tool, index) => [tool, cosines[index]!]));
    } catch (error) {
      if (!this.isFailing)
        logFailure(this.log, 'search.embed failed, so searches go by words alone for now', error);
      this.isFailing = true;
      return undefined;
    }
  }

  private readonly findSlot = (tool: ToolDefinition): Slot => {
    const text = cut(Object.values(textOfTool(tool)).join('\n').trim(), MAX_TEXT_LENGTH);
    return this.byText.get(digest(text), () => ({ text }));
  };

  /** Fetches the missing vectors, one batch after another. When one fails, the rest are left to the next search. */
  private fill(slots: readonly Slot[]): Promise<unknown> {
    const empty = [...new Set(slots.filter(({ vector, filling }) => !vector && !filling))];
    let previous = Promise.resolve();
    for (let start = 0; start < empty.length; start += BATCH_SIZE) {
      const batch = empty.slice(start, start + BATCH_SIZE);
      const filling = previous
        .then(() => this.vectorsOf(batch.map(({ text }) => text)))
        .then((vectors) => batch.forEach((slot, index) => (slot.vector = vectors[index])))
        .finally(() => batch.forEach((slot) => (slot.filling = undefined)));
      for (const slot of batch) slot.filling = filling;
      previous = filling;
    }
    previous.catch(ignore);
    return Promise.all(new Set(slots.map(({ filling }) => filling)));
  }

  private async vectorsOf(texts: string[]): Promise<Float32Array[]> {
    const signal = AbortSignal.timeout(EMBED_TIMEOUT_MS);
    const vectors = await new Promise<Awaited<ReturnType<Embed>>>((resolve, reject) => {
      signal.onabort = () => reject(signal.reason);
      Promise.resolve(this.embed(texts, { signal })).then(resolve, reject);
    }).finally(() => (signal.onabort = null));
    if (!Array.isArray(vectors) || vectors.length !== texts.length)
      throw new Error(`It was given ${texts.length} texts, and has to return an array of as many vectors.`);
    return vectors.map(normalized);
  }
}

function normalized(given: ArrayLike<number>): Float32Array {
  const vector = Float32Array.from(given);
  const length = Math.sqrt(dot(vector, vector));
  if (vector.length === 0 || !Number.isFinite(length))
    throw new Error('A vector has to be an array of numbers.');
  for (let index = 0; length > 0 && index < vector.length; index++) vector[index]! /= length;
  return vector;
}

function dot(a: Float32Array, b: Float32Array): number {
  if (a.length !== b.length)
    throw new Error(`It has given vectors of both ${a.length} and ${b.length} numbers.`);
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += a[index]! * b[index]!;
  return sum;
}

/** A remote server may list a megabyte for one tool. */
const MAX_FIELD_LENGTH = 4000;
const MAX_SCHEMA_NODES = 200;

/** What a search reads of a tool. */
function textOfTool(tool: ToolDefinition): Record<'name' | 'description' | 'parameters', string> {
  const { name, title, annotations, description, inputSchema } = tool;
  return {
    name: joined([name, title ?? annotations?.title]),
    description: joined([description]),
    parameters: joined(parameterTexts(inputSchema)),
  };
}

/** The parameters' names, descriptions and `enum` values, the outermost first. Unused `$defs` are not read. */
function parameterTexts(root: JsonSchema): unknown[] {
  const texts: unknown[] = [];
  const nodes = new Set([root]);
  const visitLater = (node: unknown): unknown =>
    isObject(node) && nodes.size < MAX_SCHEMA_NODES && nodes.add(node);
  for (const node of nodes) {
    texts.push(node.description, Array.isArray(node.enum) && joined(node.enum));
    if (typeof node.$ref === 'string') visitLater(resolve(node.$ref, root));
    for (const [[keyword, name], child] of subschemasOf(node)) {
      if (keyword === 'properties') texts.push(name);
      if (keyword !== '$defs' && keyword !== 'definitions') visitLater(child);
    }
  }
  return texts;
}

function joined(texts: unknown[]): string {
  return texts
    .filter((text) => typeof text === 'string')
    .join(' ')
    .slice(0, MAX_FIELD_LENGTH);
}
