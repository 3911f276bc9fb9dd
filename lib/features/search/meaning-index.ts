import { WeakCache } from '../../support/collections.js';
import { mapInTurns } from '../../support/event-loop.js';
import { type Log, logFailure } from '../../support/log.js';
import { cut, digest } from '../../support/text.js';
import { ignore, settlesWithin } from '../../support/waiting.js';
import type { ToolDefinition } from '../../tool/tool.types.js';
import type { Embed } from './search.options.js';
import { textOfTool } from './tool-text.js';
import type { Scores } from './word-index.js';

/** Within what the common embedding APIs take in one request. */
const BATCH_SIZE = 96;
const MAX_TEXT_LENGTH = 2000;
/** How long a search waits for vectors. Those that come later serve the next search. */
const SEARCH_WAIT_MS = 5000;
const EMBED_TIMEOUT_MS = 60_000;

/** The place for one text's vector. Tools with the same text share it, and it goes with the last of them. */
interface Slot {
  readonly text: string;
  vector?: Float32Array;
  /** Set while its batch is waiting or on its way. */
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
      const slots = await mapInTurns(tools, (tool) => this.slotOf(tool));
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

  private slotOf(tool: ToolDefinition): Slot {
    let slot = this.slots.get(tool);
    if (!slot) {
      const text = cut(Object.values(textOfTool(tool)).join('\n').trim(), MAX_TEXT_LENGTH);
      slot = this.byText.get(digest(text), () => ({ text }));
      this.slots.set(tool, slot);
    }
    return slot;
  }

  /** One batch after another. When one fails, the rest are left to the next search. */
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
    return vectors.map(ofLengthOne);
  }
}

function ofLengthOne(given: ArrayLike<number>): Float32Array {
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
