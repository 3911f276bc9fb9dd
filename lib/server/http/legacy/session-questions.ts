import { randomUUID } from 'node:crypto';
import type {
  JSONRPCMessage,
  JSONRPCNotification,
  JSONRPCRequest,
  RequestId,
} from '@modelcontextprotocol/server';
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
    private readonly onAnswer: (answer: JSONRPCMessage) => void,
  ) {}

  /** A message of the server's as it goes on the wire. */
  outbound(message: JSONRPCRequest | JSONRPCNotification): object {
    if ('id' in message) {
      const id = randomUUID();
      this.wireIds.set(message.id, id);
      const listener = (answer: JSONRPCMessage): void => this.onAnswer({ ...answer, id: message.id });
      if (this.session) this.unlisteners.push(this.session.on('answer', id, listener));
      return { ...message, id };
    }
    if (message.method !== 'notifications/cancelled') return message;
    return { ...message, params: { requestId: this.wireIds.get(message.params?.requestId as RequestId) } };
  }

  close(): void {
    for (const unlisten of this.unlisteners.splice(0)) unlisten();
  }
}
