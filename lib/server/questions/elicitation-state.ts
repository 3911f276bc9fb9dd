import { randomBytes } from 'node:crypto';
import {
  createRequestStateCodec,
  type ElicitResult,
  inputRequired,
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  type RequestStateCodec,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { OperationInfo } from '../../call/call.js';
import type { Operation } from '../../call/operation.js';
import type { Question } from '../../call/question.js';
import { isObject } from '../../support/json.js';
import { digest } from '../../support/text.js';

/** Tells our state from one that a tool made itself, through `context.mcp`. */
const PREFIX = 'q1.';

/** What a call has been told so far. It travels with the client, signed. */
export interface RoundState {
  /** The digest of the operation and its arguments. */
  call: string;
  /** The digest of the caller's identity. */
  caller: string;
  answers: Record<string, ElicitResult>;
  /** The key of the question that is open. No other answer is taken. */
  asked: string;
}

/**
 * Questions in protocol 2026-07-28, where a server cannot ask in the middle of a call. It ends the call with
 * the question, and the client repeats the call with the answer.
 */
export class ElicitationState {
  private readonly codec: RequestStateCodec<RoundState>;

  constructor(secret: string | undefined, lifeMs: number) {
    this.codec = createRequestStateCodec({
      key: secret ?? randomBytes(32),
      ttlSeconds: Math.ceil(lifeMs / 1000),
    });
  }

  /** The state that a request carries, with the new answer in it. */
  async resume(operation: Operation, args: unknown, context: ServerContext): Promise<RoundState | undefined> {
    const { requestState, inputResponses } = context.mcpReq;
    const signed = requestState();
    if (typeof signed !== 'string' || !signed.startsWith(PREFIX)) return undefined;
    const state = await this.codec.verify(signed.slice(PREFIX.length), context).catch(() => undefined);
    if (state?.call !== callDigest(operation, args)) {
      const message =
        'The requestState has expired, or belongs to another call. Make the call again without it.';
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message, { reason: 'invalid_request_state' });
    }
    const answer = inputResponses?.[state.asked] as ElicitResult | undefined;
    return answer ? { ...state, answers: { ...state.answers, [state.asked]: answer } } : state;
  }

  async end(question: Question, state: RoundState): Promise<InputRequiredResult> {
    return inputRequired({
      inputRequests: { [state.asked]: inputRequired.elicit(question) },
      requestState: PREFIX + (await this.codec.mint(state)),
    });
  }
}

/** The order of keys does not count, since a client may write the arguments anew. */
export function callDigest({ displayName }: OperationInfo, args: unknown): string {
  const sorted = (_key: string, value: unknown): unknown =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return digest(JSON.stringify([displayName, args ?? {}], sorted));
}
