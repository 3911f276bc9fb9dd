import type { AsyncResource } from 'node:async_hooks';
import type { JSONRPCMessage, RequestId, TransportSendOptions } from '@modelcontextprotocol/client';
import { type Call, RoundEnded } from '../../call/call.js';
import { Slots } from '../../support/slots.js';
import type { HeaderValues } from './entry-headers.js';

const AFTERMATH_MS = 30_000;

/** A call on its way to a server and back. */
export interface PendingCall {
  readonly call: Call;
  /** The caller's async context, for its callbacks. A message arrives in that of the connection. */
  readonly scope: AsyncResource;
  readonly startedAt: number;
  /** The caller's own. They go with its request, its answers and its cancellation. */
  readonly headers?: HeaderValues;
}

/**
 * The calls of one connection. The SDK hands a request's `relatedRequestId` to the transport untouched, so a
 * flight's slot goes there.
 */
export class PendingCalls extends Slots<PendingCall> {
  private readonly byQuestion = new Map<RequestId, PendingCall>();
  private abandonedAt = -Infinity;

  /** The call that an outgoing message belongs to. */
  senderOf(message: JSONRPCMessage, options?: TransportSendOptions): PendingCall | undefined {
    if ('method' in message) return this.get(options?.relatedRequestId as number);
    const pending = this.byQuestion.get(message.id as RequestId);
    this.forgetQuestion(message.id as RequestId);
    return pending;
  }

  /** Notes that a request of the server's came on this call's own stream. */
  noteQuestion(id: RequestId, pending: PendingCall): void {
    this.byQuestion.set(id, pending);
  }

  forgetQuestion(id: RequestId): void {
    this.byQuestion.delete(id);
  }

  /** The server may go on with a call that was given up. Its question must not reach the next user. */
  noteAbandoned({ options: { onElicit, request, auth }, failure }: Call): void {
    if ((onElicit ?? request ?? auth) && !(failure instanceof RoundEnded))
      this.abandonedAt = performance.now();
  }

  /** On a shared stream, a question of the 2025 revisions names no call. It is never guessed among several. */
  askerOf(id: RequestId): PendingCall | undefined {
    const isClear = this.size === 1 && performance.now() - this.abandonedAt > AFTERMATH_MS;
    return this.byQuestion.get(id) ?? (isClear ? this.where()[0] : undefined);
  }
}
