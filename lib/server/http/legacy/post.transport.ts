import { randomUUID } from 'node:crypto';
import type {
  JSONRPCMessage,
  JSONRPCRequest,
  MessageExtraInfo,
  RequestId,
  Transport,
} from '@modelcontextprotocol/server';
import { isLargerThan } from '../../../support/json.js';
import { nextTurn } from '../../../support/turns.js';
import type { EventStream } from '../event-stream.js';
import { type Exchange, JSON_TYPE } from '../exchange.js';
import type { Session } from './session.js';

const MAX_HELD_BYTES = 64 * 1024;

/**
 * Carries the requests of one POST to an SDK server. The response is JSON, unless the server has something
 * to say first. Answers and cancellations come in other POSTs, so they arrive through the session.
 */
export class PostTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  readonly sessionId?: string;
  /** For a JSON response. */
  headers = (): Record<string, string> => ({});

  private readonly waiting = new Set<RequestId>();
  private readonly responses: JSONRPCMessage[] = [];
  private readonly questionIds = new Map<RequestId, string>();
  private readonly cleanups: (() => void)[] = [];
  private stream?: EventStream;
  private begun!: (sending?: PromiseLike<void> | void) => void;
  private closed = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly session?: Session,
  ) {
    this.sessionId = session?.id;
  }

  async start(): Promise<void> {}

  /** Resolves once the response has begun. */
  serve(requests: JSONRPCRequest[], extra: MessageExtraInfo): Promise<void> {
    return new Promise((resolve) => {
      this.begun = resolve;
      for (const { id } of requests) {
        this.waiting.add(id);
        this.listen('cancel', id, () => {
          this.onmessage?.({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: id } });
          this.settle(id);
        });
      }
      this.exchange.onClose(() => void this.close());
      void this.dispatch(requests, extra);
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.closed) return;
    if ('method' in message) return this.open().send(this.outbound(message));
    if (this.stream) this.stream.send(message);
    else this.responses.push(message);
    // The results of a batch would otherwise wait here, uncounted, for its slowest call.
    if (!this.stream && this.waiting.size > 1 && isLargerThan(this.responses, MAX_HELD_BYTES)) this.open();
    this.settle(message.id as RequestId);
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    for (const cleanup of this.cleanups) cleanup();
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

  /** Each server counts its requests from 0, so on the wire they get ids that are unique and cannot be guessed. */
  private outbound(message: Extract<JSONRPCMessage, { method: string }>): object {
    if ('id' in message) {
      const id = randomUUID();
      this.questionIds.set(message.id, id);
      this.listen<JSONRPCMessage>('answer', id, (answer) => this.onmessage?.({ ...answer, id: message.id }));
      return { ...message, id };
    }
    if (message.method !== 'notifications/cancelled') return message;
    return {
      ...message,
      params: { requestId: this.questionIds.get(message.params?.requestId as RequestId) },
    };
  }

  private listen<Content>(
    what: 'answer' | 'cancel',
    id: RequestId,
    listener: (content: Content) => void,
  ): void {
    if (this.session) this.cleanups.push(this.session.on(what, id, listener));
  }

  private settle(id: RequestId): void {
    if (!this.waiting.delete(id) || this.waiting.size > 0) return;
    // A cancelled request has no response, and only a stream can be empty.
    if (this.stream || this.responses.length === 0) return this.open().end();
    const responses = this.responses.splice(0);
    const body = Array.isArray(this.exchange.request.body) ? responses : responses[0];
    this.begun(this.exchange.send(200, JSON.stringify(body), { ...JSON_TYPE, ...this.headers() }));
  }

  private open(): EventStream {
    if (!this.stream) {
      this.stream = this.exchange.openStream([this.exchange.request.body].flat().length);
      for (const response of this.responses.splice(0)) this.stream.send(response);
      this.begun();
    }
    return this.stream;
  }
}
