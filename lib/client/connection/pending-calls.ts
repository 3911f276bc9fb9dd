import type { AsyncResource } from 'node:async_hooks';
import type { JSONRPCMessage, RequestId, TransportSendOptions } from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import { Slots } from '../../support/collections.js';
import type { Log } from '../../support/log.js';
import { type Holder, Share, SharedLimit } from '../../support/shared-limit.js';
import { memoryOf } from '../../support/size.js';
import type { HeaderValues } from '../server-entry.js';

/** How long a server is assumed to keep working on a call that its caller gave up. */
const ABANDONED_CALL_MS = 30_000;

/** A call that has been sent and has no final result yet. */
export interface PendingCall {
  readonly call: Call;
  /** The caller's async context, in which its callbacks run. Messages arrive in that of the connection. */
  readonly scope: AsyncResource;
  readonly startedAt: number;
  /** Its part of the server's `maxConcurrent` and `maxPendingBytes`. */
  readonly reservation: Reservation;
  /** The caller's HTTP headers. They are sent with its request, its answers to elicitations and its cancellation. */
  readonly headers?: HeaderValues;
  /** The remote task that the request is about. */
  readonly taskId?: unknown;
  /** Whether the server has shown that it works on the call, by progress or an elicitation. */
  hasBegun?: boolean;
}

/** A connection's pending calls. The transport finds one by its slot, which the SDK passes on as `relatedRequestId`. */
export class PendingCalls extends Slots<PendingCall> {
  /** The calls on whose response streams the server's open requests arrived, by the ids of those requests. */
  readonly byElicitation = new Map<RequestId, PendingCall>();
  private abandonedAt = -Infinity;

  /** Records that a caller gave up. A late elicitation for that call must not reach the next user. */
  noteAbandoned({ options: { onElicit, request, auth } }: Call): void {
    if (onElicit ?? request ?? auth) this.abandonedAt = performance.now();
  }

  /**
   * The call that an elicitation belongs to. On a shared stream, an elicitation of the 2025 revisions names no call. It
   * goes to the only pending call, and to none if there are several or one was recently abandoned. One that
   * names a task goes to the call that waits for it.
   */
  callForElicitation(id: RequestId, taskId?: unknown): PendingCall | undefined {
    if (taskId !== undefined)
      return this.byElicitation.get(id) ?? this.where().find((pending) => pending.taskId === taskId);
    const isUnambiguous = this.size === 1 && performance.now() - this.abandonedAt > ABANDONED_CALL_MS;
    return this.byElicitation.get(id) ?? (isUnambiguous ? this.where()[0] : undefined);
  }
}

/** How long a server gets to accept a message that has no response, such as a cancellation. */
export const DELIVERY_MS = 10_000;
/** Requests other than elicitations are answered at once, so only a flood has this many open. */
const MAX_OPEN_PINGS = 32;
const MAX_PING_BYTES = 1024 * 1024;

/**
 * Limits the memory that a transport holds for a server that sends requests without end, or does not read. An outgoing
 * message keeps the reservation of the call or request that caused it, so a message that is stuck still counts after
 * its call has timed out.
 */
export class FlowControl {
  private readonly pings = new InFlightLimit(MAX_OPEN_PINGS, MAX_PING_BYTES);
  private readonly elicitations: InFlightLimit;
  /** The server's requests that have no answer yet. A server may use an id twice. */
  private readonly unanswered = new Map<unknown, Reservation[]>();
  private hasWarned = false;

  /** A server may have as many elicitations open as the app may have `calls`. */
  constructor(
    private readonly pendingCalls: PendingCalls,
    calls: InFlightLimit,
    private readonly log: Log,
  ) {
    this.elicitations = new InFlightLimit(calls.count.limit, calls.bytes.limit);
  }

  /** Whether to handle a server's message. `pending` is the call on whose response stream it came. */
  admits(message: JSONRPCMessage, pending?: PendingCall): boolean {
    if (!('method' in message)) return true;
    if (pending) pending.hasBegun = true;
    if (!('id' in message)) {
      if (message.method === 'notifications/cancelled') this.settle(message.params?.requestId)?.release();
      return true;
    }
    const limit = message.method === 'elicitation/create' ? this.elicitations : this.pings;
    const reservation = limit.reserve(memoryOf(message));
    if (!reservation) {
      if (!this.hasWarned)
        this.log.warn('It sends requests faster than they are answered. Some are ignored.');
      this.hasWarned = true;
      return false;
    }
    this.unanswered.set(message.id, [...(this.unanswered.get(message.id) ?? []), reservation]);
    if (pending) this.pendingCalls.byElicitation.set(message.id, pending);
    return true;
  }

  /** Call this once for each message that is sent, and release the `reservation` once the message has left. */
  outgoing(
    message: JSONRPCMessage,
    options?: TransportSendOptions,
  ): { pending?: PendingCall; reservation?: Reservation } {
    if ('method' in message) {
      const pending = this.pendingCalls.get(options?.relatedRequestId as number);
      return { pending, reservation: pending?.reservation.hold() };
    }
    const pending = this.pendingCalls.byElicitation.get(message.id as RequestId);
    return { pending, reservation: this.settle(message.id) };
  }

  private settle(id: unknown): Reservation | undefined {
    const reservations = this.unanswered.get(id);
    if (reservations?.length === 1) this.unanswered.delete(id);
    this.pendingCalls.byElicitation.delete(id as RequestId);
    return reservations?.pop();
  }
}

/** The room that one call or message takes in an `InFlightLimit`. It is free once all its holders have released it. */
interface Reservation {
  /** Adds a holder, who has to call `release` too. */
  hold(): Reservation;
  release(): void;
}

/** Limits how many calls or messages are in flight at once, and their size. A single one fits whatever its size. */
export class InFlightLimit {
  readonly count: SharedLimit;
  readonly bytes: SharedLimit;

  constructor(maxCount: number, maxBytes: number) {
    this.count = new SharedLimit(maxCount);
    this.bytes = new SharedLimit(maxBytes);
  }

  /** Whether the count, and not the size, is why there is no room for a holder. */
  hasMaxCount(holder?: Holder): boolean {
    const place = new Share(this.count, holder);
    const fits = place.tryResize(1);
    place.resize(0);
    return !fits;
  }

  /** `undefined` if there is no room. */
  reserve(bytes = 1, holder?: Holder): Reservation | undefined {
    const [place, size] = [new Share(this.count, holder), new Share(this.bytes, holder)];
    if (!place.tryResize(1)) return undefined;
    if (!size.tryResize(bytes)) return void place.resize(0);
    let holders = 1;
    const reservation: Reservation = {
      hold: () => (holders++, reservation),
      release: () => {
        if (--holders !== 0) return;
        place.resize(0);
        size.resize(0);
      },
    };
    return reservation;
  }
}
