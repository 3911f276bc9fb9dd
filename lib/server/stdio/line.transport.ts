import type { Readable } from 'node:stream';
import {
  isSpecType,
  type JSONRPCMessage,
  type RequestId,
  type Transport,
} from '@modelcontextprotocol/server';
import type { Limits } from '../../call/limits.js';
import { memoryOf } from '../../support/json-weight.js';
import { parseJson } from '../../support/json.js';
import { type Holder, Share, type SharedLimit } from '../../support/shared-limit.js';
import {
  checkShape,
  NOT_JSON,
  NOT_JSON_RPC,
  type Refusal,
  refusalText,
  requestIdOf,
  requestTooLarge,
  TOO_MANY_BYTES,
} from '../refusal.js';
import { LineInput } from './line-input.js';
import { LineOutput, type WriteLine } from './line-output.js';

const ONE_CLIENT: Holder = { holderNames: () => [] };

/** The server's side of stdio. Unlike the SDK's, it answers a bad line with the reason, and goes on. */
export class LineTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  /** The requests that have had no response yet, each with the memory that it takes. */
  private readonly unanswered = new Map<RequestId, Share>();
  private readonly output: LineOutput;
  private onAnswered?: () => void;
  private readonly input: LineInput;

  constructor(
    input: Readable,
    write: WriteLine,
    private readonly limits: Limits,
    private readonly pendingBytes: SharedLimit,
  ) {
    this.output = new LineOutput(write, limits.maxUnsentBytes);
    this.input = new LineInput(input, limits.maxRequestBytes, {
      // A client that does not read is not read from either, since even a refusal would have to wait.
      whenReady: () => this.output.room,
      line: (text) => this.receive(text),
      discarded: (id) => this.refuse(requestTooLarge(limits.maxRequestBytes), id),
    });
  }

  async start(): Promise<void> {
    this.input.start();
  }

  /** For the end of the input: resolves once what has been read has been answered. */
  async finish(): Promise<void> {
    await this.input.finish();
    return new Promise((resolve) => (this.unanswered.size === 0 ? resolve() : (this.onAnswered = resolve)));
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const id = 'method' in message ? undefined : message.id;
    // Not awaited: the SDK would keep the message in memory for as long as its line waits.
    void this.output.send(message).then(() => this.settle(id));
  }

  async close(): Promise<void> {
    this.input.close();
    this.onclose?.();
  }

  private receive(text: string): void {
    const line = text.trim();
    if (!line) return;
    const message = parseJson(line);
    const id = requestIdOf(message);
    const refusal = message === undefined ? NOT_JSON : checkShape(message, this.limits);
    if (refusal || !isSpecType.JSONRPCMessage(message)) return this.refuse(refusal ?? NOT_JSON_RPC, id);
    const { method, params } = message as { method?: string; params?: { requestId?: RequestId } };
    if (id !== undefined && method !== 'subscriptions/listen' && !this.admit(id, message))
      return this.refuse(TOO_MANY_BYTES, id);
    if (method === 'notifications/cancelled') this.settle(params?.requestId);
    this.onmessage?.(message as JSONRPCMessage);
  }

  private admit(id: RequestId, request: unknown): boolean {
    const share = this.unanswered.get(id) ?? new Share(this.pendingBytes, ONE_CLIENT);
    const fits = share.tryResize(share.amount + memoryOf(request));
    if (fits) this.unanswered.set(id, share);
    return fits;
  }

  private settle(id: RequestId | undefined): void {
    this.unanswered.get(id as RequestId)?.resize(0);
    if (this.unanswered.delete(id as RequestId) && this.unanswered.size === 0) this.onAnswered?.();
  }

  private refuse(refusal: Refusal, id?: RequestId): void {
    void this.output.write(refusalText(refusal, id));
  }
}
