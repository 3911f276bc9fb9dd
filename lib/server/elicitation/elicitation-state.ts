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
import type { Question } from '../../call/call-context.js';
import type { OperationInfo } from '../../call/call.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject } from '../../support/json.js';
import { digest } from '../../support/text.js';

/** Tells our state from one that a tool made itself, through `context.mcp`. */
const PREFIX = 'q1.';

/**
 * What a call has been told so far. It travels with the client, signed. Replicas of two versions read each
 * other's states during a deployment, so fields may be added, and must then be optional.
 */
export interface QuestionState {
  /** The digest of the operation and its arguments. */
  call: string;
  /** The digest of the caller's identity when the question was asked. */
  caller: string;
  answers: Record<string, ElicitResult>;
  /** The key of the question that is open. No other answer is taken. */
  asked: string;
  /** `caller` was made by `server.identify`, if the app has one. In a state without this, by the default rule. */
  byPolicy?: true;
  /** The call's `checkpoint`. */
  task?: string;
  /** Where the call waits. A state of version 0.1.0 has none, and its call starts again. */
  suspended?: {
    /** The replica. */
    owner: string;
    /** Names this asking of the question, and is good for one answer. */
    id: string;
    /** The digest of the caller's identity right after the guards, which is as far as a retry runs. */
    admitted: string;
  };
}

/**
 * Questions in protocol 2026-07-28, where a server cannot ask in the middle of a request. It ends the request
 * with the question and a state, and the client repeats the request with that state and the answer.
 */
export class ElicitationState {
  private readonly codec: RequestStateCodec<QuestionState>;

  constructor(secret: string | undefined, lifeMs: number) {
    this.codec = createRequestStateCodec({
      key: secret ?? randomBytes(32),
      ttlSeconds: Math.ceil(lifeMs / 1000),
    });
  }

  /** The state that a request carries, with the new answer in it. */
  async read(
    operation: OperationInfo,
    args: unknown,
    context: ServerContext,
  ): Promise<QuestionState | undefined> {
    const { requestState, inputResponses } = context.mcpReq;
    const signed = requestState();
    if (typeof signed !== 'string' || !signed.startsWith(PREFIX)) return undefined;
    const state = await this.codec.verify(signed.slice(PREFIX.length), context).catch(() => undefined);
    if (state?.call !== callDigest(operation, args))
      throw staleState('has expired, or belongs to another call');
    const answer = inputResponses?.[state.asked] as ElicitResult | undefined;
    return answer ? { ...state, answers: { ...state.answers, [state.asked]: answer } } : state;
  }

  /** The result that puts a question to the client. */
  async write(question: Question, state: QuestionState): Promise<InputRequiredResult> {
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

export function staleState(why: string): ProtocolError {
  const message = `The requestState ${why}. Make the call again without it.`;
  return new ProtocolError(ProtocolErrorCode.InvalidParams, message, { reason: 'invalid_request_state' });
}

export function askedAnotherUser({ displayName }: OperationInfo): ToolError {
  return new ToolError(`${displayName} put this question to another user.`, { code: 'FORBIDDEN' });
}
