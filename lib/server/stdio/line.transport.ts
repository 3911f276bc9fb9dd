import type { Readable } from 'node:stream';
import {
  isSpecType,
  type JSONRPCMessage,
  type RequestId,
  type Transport,
} from '@modelcontextprotocol/server';
import type { Limits } from '../../call/limits.js';
import { parseJson } from '../../support/json.js';
import { LineSplitter } from '../../support/line-splitter.js';
import {
  checkDepth,
  NOT_JSON,
  NOT_JSON_RPC,
  type Refusal,
  refusalText,
  requestIdOf,
  requestTooLarge,
} from '../refusal.js';

/** The server's side of stdio. Unlike the SDK's, it answers a bad line with the reason, and goes on. */
export class LineTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  /** The requests that have had no response yet. */
  private readonly unanswered = new Set<RequestId>();
  private onAnswered?: () => void;
  private readonly lines: LineSplitter;
  private readonly onData = (chunk: Buffer): void => this.lines.push(chunk);

  constructor(
    private readonly input: Readable,
    private readonly write: (line: string) => Promise<void>,
    private readonly limits: Limits,
  ) {
    this.lines = new LineSplitter(limits.maxRequestBytes, {
      line: (text) => this.receive(text),
      discarded: (id) => this.refuse(requestTooLarge(limits.maxRequestBytes), id),
    });
  }

  async start(): Promise<void> {
    this.input.on('data', this.onData);
  }

  /** For the end of the input: resolves once what has been read has been answered. */
  finish(): Promise<void> {
    this.lines.flush();
    return new Promise((resolve) => (this.unanswered.size === 0 ? resolve() : (this.onAnswered = resolve)));
  }

  async send(message: JSONRPCMessage): Promise<void> {
    await this.write(`${JSON.stringify(message)}\n`);
    if (!('method' in message)) this.settle(message.id);
  }

  async close(): Promise<void> {
    this.input.off('data', this.onData).destroy();
    this.onclose?.();
  }

  private receive(text: string): void {
    const line = text.trim();
    if (!line) return;
    const message = parseJson(line);
    const id = requestIdOf(message);
    const refusal = message === undefined ? NOT_JSON : checkDepth(message, this.limits.maxDepth);
    if (refusal || !isSpecType.JSONRPCMessage(message)) return this.refuse(refusal ?? NOT_JSON_RPC, id);
    const { method, params } = message as { method?: string; params?: { requestId?: RequestId } };
    if (id !== undefined && method !== 'subscriptions/listen') this.unanswered.add(id);
    if (method === 'notifications/cancelled') this.settle(params?.requestId);
    this.onmessage?.(message as JSONRPCMessage);
  }

  private settle(id: RequestId | undefined): void {
    if (this.unanswered.delete(id as RequestId) && this.unanswered.size === 0) this.onAnswered?.();
  }

  private refuse(refusal: Refusal, id?: RequestId): void {
    void this.write(`${refusalText(refusal, id)}\n`);
  }
}
