import type { JSONRPCMessage, RequestId, TransportSendOptions } from '@modelcontextprotocol/client';
import type { Log } from '../../support/log.js';
import { memoryOf } from '../../support/size.js';
import { InFlightLimit, type Reservation } from '../allowance.js';
import type { PendingCall, PendingCalls } from './pending-calls.js';

/** How long a server gets to accept a message that has no response, such as a cancellation. */
export const DELIVERY_MS = 10_000;
/** Requests other than questions are answered at once, so only a flood has this many open. */
const MAX_OPEN_PINGS = 32;
const MAX_PING_BYTES = 1024 * 1024;

/** Whose an outgoing message is. The transport releases `share` once it no longer holds the message. */
export interface Outgoing {
  readonly pending?: PendingCall;
  readonly reservation?: Reservation;
}

/**
 * Bounds what a transport holds for a server that asks without end, or does not read. An outgoing message keeps the
 * share of the call or request that caused it, so what is stuck on its way still counts after a timeout.
 */
export class Traffic {
  private readonly pings = new InFlightLimit(MAX_OPEN_PINGS, MAX_PING_BYTES);
  private readonly questions: InFlightLimit;
  /** The server's requests that have no answer yet. A server may use an id twice. */
  private readonly unanswered = new Map<unknown, Reservation[]>();
  private hasWarned = false;

  /** A server may have as many questions open as the app may have `calls`. */
  constructor(
    private readonly pendingCalls: PendingCalls,
    calls: InFlightLimit,
    private readonly log: Log,
  ) {
    this.questions = new InFlightLimit(calls.count.limit, calls.bytes.limit);
  }

  /** Whether to handle a server's message. `pending` is the call on whose response stream it came. */
  admits(message: JSONRPCMessage, pending?: PendingCall): boolean {
    if (!('method' in message)) return true;
    if (pending) pending.hasBegun = true;
    if (!('id' in message)) {
      if (message.method === 'notifications/cancelled') this.settle(message.params?.requestId)?.release();
      return true;
    }
    const limit = message.method === 'elicitation/create' ? this.questions : this.pings;
    const reservation = limit.reserve(memoryOf(message));
    if (!reservation) {
      if (!this.hasWarned)
        this.log.warn('It sends requests faster than they are answered. Some are ignored.');
      this.hasWarned = true;
      return false;
    }
    this.unanswered.set(message.id, [...(this.unanswered.get(message.id) ?? []), reservation]);
    if (pending) this.pendingCalls.noteQuestion(message.id, pending);
    return true;
  }

  /** Call this once for each message that is sent. */
  outgoing(message: JSONRPCMessage, options?: TransportSendOptions): Outgoing {
    const pending = this.pendingCalls.callForMessage(message, options);
    return {
      pending,
      reservation: 'method' in message ? pending?.reservation.hold() : this.settle(message.id),
    };
  }

  private settle(id: unknown): Reservation | undefined {
    const reservations = this.unanswered.get(id);
    if (reservations?.length === 1) this.unanswered.delete(id);
    this.pendingCalls.forgetQuestion(id as RequestId);
    return reservations?.pop();
  }
}
