import type {
  JSONRPCMessage,
  JSONRPCRequest,
  MessageExtraInfo,
  RequestId,
  Transport,
} from '@modelcontextprotocol/server';
import { nextTurn } from '../../../support/turns.js';
import { type BatchResponses, batchText } from '../../batch.js';
import { ONLY_JSON } from '../../peer.js';
import { type Accepted, acceptedBy, sendAnswer, sendNoAnswer } from '../accept.js';
import type { EventStream } from '../event-stream.js';
import type { Exchange } from '../exchange.js';
import { SessionQuestions } from './session-questions.js';
import type { Session } from './session.js';

const MAX_HELD_BYTES = 64 * 1024;

/**
 * Carries the requests of one POST to an SDK server. The response is JSON, unless the server has something
 * to say first, which a client that takes only JSON does not hear. Answers and cancellations come in other POSTs, so
 * they arrive through the session.
 */
export class PostTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  readonly sessionId?: string;
  /** For a response that is sent whole. */
  headers = (): Record<string, string> => ({});

  private readonly waiting = new Set<RequestId>();
  private readonly accepted: Accepted;
  private readonly questions: SessionQuestions;
  private readonly cleanups: (() => void)[] = [];
  private stream?: EventStream;
  private begun!: (sending?: PromiseLike<void> | void) => void;
  private closed = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly held: BatchResponses,
    private readonly session?: Session,
  ) {
    this.sessionId = session?.id;
    this.accepted = acceptedBy(exchange);
    this.questions = new SessionQuestions(session, { request: exchange.request }, (answer) =>
      this.onmessage?.(answer),
    );
  }

  async start(): Promise<void> {}

  /** Resolves once the response has begun. */
  serve(requests: JSONRPCRequest[], extra: MessageExtraInfo): Promise<void> {
    return new Promise((resolve) => {
      this.begun = resolve;
      for (const { id } of requests) {
        this.waiting.add(id);
        const unlisten = this.session?.on('cancel', id, () => {
          this.onmessage?.({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: id } });
          this.settle(id);
        });
        if (unlisten) this.cleanups.push(unlisten);
      }
      this.exchange.onClose(() => void this.close());
      void this.dispatch(requests, extra);
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.closed) return;
    if ('method' in message) {
      if (this.accepted !== 'json') this.open().send(this.questions.outbound(message));
      else if ('id' in message) throw new Error(`${message.method} cannot be sent: ${ONLY_JSON}`);
      return;
    }
    const { body } = this.exchange.request;
    const text = JSON.stringify(message);
    const id = message.id as RequestId;
    if (!this.stream && [body].flat().length === 1) {
      const answer = Array.isArray(body) ? `[${text}]` : text;
      if (this.waiting.delete(id)) this.begun(sendAnswer(this.exchange, answer, this.headers()));
      return;
    }
    if (this.accepted === 'json') this.held.add(text, id);
    else if (!this.tryToHold(text, id)) this.open().sendJson(text);
    this.settle(id);
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    for (const cleanup of this.cleanups) cleanup();
    this.questions.close();
    this.held.take();
    this.begun();
    this.onclose?.();
  }

  /** One for each turn of the event loop, or all of a batch's results would be in memory before the first is sent. */
  private async dispatch(requests: JSONRPCRequest[], extra: MessageExtraInfo): Promise<void> {
    for (const request of requests) {
      if (request !== requests[0]) await nextTurn();
      if (!this.closed && this.waiting.has(request.id)) this.onmessage?.(request, extra);
    }
  }

  private settle(id: RequestId): void {
    if (!this.waiting.delete(id) || this.waiting.size > 0) return;
    if (this.stream) return this.stream.end();
    const responses = this.held.take();
    const { exchange } = this;
    this.begun(
      responses.length > 0
        ? sendAnswer(exchange, batchText(responses), this.headers())
        : sendNoAnswer(exchange),
    );
  }

  /** Where the client takes a stream, large results do not wait in memory for the slowest call of their batch. */
  private tryToHold(text: string, id: RequestId): boolean {
    const isSmall = this.held.bytes + text.length <= MAX_HELD_BYTES;
    return !this.stream && this.accepted === 'both' && isSmall && this.held.tryAdd(text, id);
  }

  private open(): EventStream {
    if (!this.stream) {
      this.stream = this.exchange.openStream([this.exchange.request.body].flat().length);
      for (const { text } of this.held.take()) this.stream.sendJson(text);
      this.begun();
    }
    return this.stream;
  }
}
