import type { AsyncResource } from 'node:async_hooks';
import type { JSONRPCMessage, RequestId, TransportSendOptions } from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import { Slots } from '../../support/collections.js';
import type { Reservation } from '../allowance.js';
import type { HeaderValues } from '../server-entry.js';

/** How long a server is assumed to keep working on a call that its caller gave up. */
const ABANDONED_CALL_MS = 30_000;

/** A call that has been sent and has no final result yet. */
export interface PendingCall {
  readonly call: Call;
  /**
   * The caller's async context. Messages arrive in the connection's context, so callbacks have to be run in this
   * one.
   */
  readonly scope: AsyncResource;
  readonly startedAt: number;
  /** Its part of the server's `maxConcurrent` and `maxPendingBytes`. */
  readonly reservation: Reservation;
  /** The caller's HTTP headers. They are sent with its request, its answers to questions and its cancellation. */
  readonly headers?: HeaderValues;
  /** The remote task that the request is about. */
  readonly taskId?: unknown;
  /** Whether the server has shown that it works on the call, by a report or a question. */
  hasBegun?: boolean;
}

/**
 * The pending calls of one connection. A call's slot number is sent as the `relatedRequestId` option, which the
 * SDK passes on unchanged, so that the transport can find the call.
 */
export class PendingCalls extends Slots<PendingCall> {
  private readonly byQuestion = new Map<RequestId, PendingCall>();
  private abandonedAt = -Infinity;

  /** The call that an outgoing message belongs to. */
  callForMessage(message: JSONRPCMessage, options?: TransportSendOptions): PendingCall | undefined {
    if ('method' in message) return this.get(options?.relatedRequestId as number);
    const pending = this.byQuestion.get(message.id as RequestId);
    this.forgetQuestion(message.id as RequestId);
    return pending;
  }

  /** Records that the server's request `id` arrived on this call's response stream, and so belongs to it. */
  noteQuestion(id: RequestId, pending: PendingCall): void {
    this.byQuestion.set(id, pending);
  }

  forgetQuestion(id: RequestId): void {
    this.byQuestion.delete(id);
  }

  /**
   * Records that a caller gave up. The server may still ask a question for that call, which must not reach the
   * next user.
   */
  noteAbandoned({ options: { onElicit, request, auth } }: Call): void {
    if (onElicit ?? request ?? auth) this.abandonedAt = performance.now();
  }

  /**
   * The call that a question belongs to. On a shared stream, a question of the 2025 revisions names no call. It
   * goes to the only pending call, and to none if there are several or one was recently abandoned. One that
   * names a task goes to the call that waits for it.
   */
  callForQuestion(id: RequestId, taskId?: unknown): PendingCall | undefined {
    if (taskId !== undefined)
      return this.byQuestion.get(id) ?? this.where().find((pending) => pending.taskId === taskId);
    const isUnambiguous = this.size === 1 && performance.now() - this.abandonedAt > ABANDONED_CALL_MS;
    return this.byQuestion.get(id) ?? (isUnambiguous ? this.where()[0] : undefined);
  }
}
