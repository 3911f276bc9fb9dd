import type { RequestId } from '@modelcontextprotocol/server';
import { isObject } from '../support/json.js';
import { type Holder, Share, type SharedLimit } from '../support/shared-limit.js';
import {
  internalError,
  invalidRequest,
  MAX_BATCH,
  type Refusal,
  refusalText,
  requestIdOf,
} from './refusal.js';

const BAD_BATCH = invalidRequest(
  `A batch holds at most ${MAX_BATCH} messages, each with an id of its own, and no initialize.`,
);
const NO_ROOM = internalError(
  'The request has run, but its result was dropped, because the results of its batch are too large to hold. Send such requests one by one.',
);

/** Refuses a JSON-RPC batch that is too long, repeats an id, or has `initialize` beside other messages. */
export function checkBatch(messages: readonly unknown[]): Refusal | undefined {
  if (messages.length > MAX_BATCH) return BAD_BATCH;
  const ids = messages.flatMap((message) => requestIdOf(message) ?? []);
  const initializes = messages.some((message) => isObject(message) && message.method === 'initialize');
  return (initializes && messages.length > 1) || new Set(ids).size < ids.length ? BAD_BATCH : undefined;
}

/** A response of a batch, as JSON text. */
export interface HeldResponse {
  readonly id?: RequestId;
  readonly text: string;
}

/** The JSON array that answers a batch. */
export function batchText(responses: readonly HeldResponse[]): string {
  return `[${responses.map(({ text }) => text).join(',')}]`;
}

/** Holds the responses to a batch until the last is ready, since they go out as one array. */
export class BatchResponses {
  private readonly responses: HeldResponse[] = [];
  private readonly share: Share;

  constructor(
    private readonly pool: SharedLimit,
    holder: Holder,
  ) {
    this.share = new Share(pool, holder);
  }

  get bytes(): number {
    return this.share.amount;
  }

  /** Returns false if there is no room. The batch has its own cap, since a `SharedLimit` has none for a lone share. */
  tryAdd(text: string, id?: RequestId): boolean {
    const bytes = this.share.amount + text.length;
    const fits = bytes <= this.pool.limit / 2 && this.share.tryResize(bytes);
    if (fits) this.responses.push({ id, text });
    return fits;
  }

  /** If there is no room for the response, a short error is held in its place. */
  add(text: string, id?: RequestId): void {
    if (!this.tryAdd(text, id)) this.responses.push({ id, text: refusalText(NO_ROOM, id) });
  }

  /** Returns the responses, and frees their share of the memory limit. */
  take(): HeldResponse[] {
    this.share.resize(0);
    return this.responses.splice(0);
  }
}
