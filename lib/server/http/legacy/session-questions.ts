import { randomUUID } from 'node:crypto';
import {
  type ElicitResult,
  isSpecType,
  type JSONRPCMessage,
  type JSONRPCNotification,
  type JSONRPCRequest,
  type JSONRPCResponse,
  type RequestId,
} from '@modelcontextprotocol/server';
import type { Caller } from '../../../call/call.types.js';
import { takeSender, withSender } from '../../elicitation/answer-sender.js';
import type { Session } from './session.js';

/**
 * The requests that an SDK server sends its client during one POST. Each server counts them from 0, so on the wire they
 * get ids that are unique and cannot be guessed. Their answers come in other POSTs, and so through the session.
 */
export class SessionQuestions {
  private readonly wireIds = new Map<RequestId, string>();
  private readonly unlisteners: (() => void)[] = [];

  constructor(
    private readonly session: Session | undefined,
    private readonly asked: Caller,
    private readonly onAnswer: (answer: JSONRPCMessage) => void,
  ) {}

  /** A message of the server's as it goes on the wire. */
  outbound(message: JSONRPCRequest | JSONRPCNotification): object {
    if ('id' in message) {
      const id = randomUUID();
      this.wireIds.set(message.id, id);
      const listener = (answer: JSONRPCResponse): void => this.receive({ ...answer, id: message.id });
      if (this.session) this.unlisteners.push(this.session.on('answer', id, listener));
      return { ...message, id };
    }
    if (message.method !== 'notifications/cancelled') return message;
    return { ...message, params: { requestId: this.wireIds.get(message.params?.requestId as RequestId) } };
  }

  close(): void {
    for (const unlisten of this.unlisteners.splice(0)) unlisten();
  }

  private receive(answer: JSONRPCResponse): void {
    this.onAnswer(
      isUsersAnswer(answer) ? { ...answer, result: takeSender(answer.result, this.asked) } : answer,
    );
  }
}

/** Sends a posted answer to the `SessionQuestions` that waits for it, on any replica. */
export function passOnAnswer(answer: JSONRPCResponse, sender: Caller, session?: Session): void {
  if (!isUsersAnswer(answer)) return session?.tell('answer', answer.id, answer);
  const { marked, forget } = withSender(answer.result, sender);
  session?.tell('answer', answer.id, { ...answer, result: marked });
  forget();
}

function isUsersAnswer(answer: JSONRPCResponse): answer is JSONRPCResponse & { result: ElicitResult } {
  return 'result' in answer && isSpecType.ElicitResult(answer.result);
}
