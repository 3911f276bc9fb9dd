import type { JSONRPCMessage, RequestId, TransportSendOptions } from '@modelcontextprotocol/client';
import type { Call } from '../../tool/call.js';
import type { HeaderValues } from './entry-headers.js';

/** A call on its way to a server and back. */
export interface Flight {
  readonly call: Call;
  readonly startedAt: number;
  /** The caller's own. They go with its request, its answers and its cancellation. */
  readonly headers?: HeaderValues;
}

/**
 * The calls of one connection. The SDK hands a request's `relatedRequestId` to the transport untouched, so a
 * flight's ticket goes there.
 */
export class Flights {
  private readonly byTicket: (Flight | undefined)[] = [];
  private readonly freeTickets: number[] = [];
  private readonly byQuestion = new Map<RequestId, Flight>();
  private onIdle?: () => void;

  private get count(): number {
    return this.byTicket.length - this.freeTickets.length;
  }

  add(flight: Flight): number {
    const ticket = this.freeTickets.pop() ?? this.byTicket.length;
    this.byTicket[ticket] = flight;
    return ticket;
  }

  delete(ticket: number): void {
    this.byTicket[ticket] = undefined;
    this.freeTickets.push(ticket);
    if (this.count === 0) this.onIdle?.();
  }

  idle(): Promise<void> {
    return new Promise((resolve) => (this.count === 0 ? resolve() : (this.onIdle = resolve)));
  }

  anyFromBefore(time: number): boolean {
    return this.byTicket.some((flight) => flight && flight.startedAt <= time);
  }

  /** The call that an outgoing message belongs to. */
  senderOf(message: JSONRPCMessage, options?: TransportSendOptions): Flight | undefined {
    if ('method' in message) return this.byTicket[options?.relatedRequestId as number];
    const flight = this.byQuestion.get(message.id as RequestId);
    this.byQuestion.delete(message.id as RequestId);
    return flight;
  }

  /** Notes that a request of the server's came on this call's own stream. */
  noteQuestion(id: RequestId, flight: Flight): void {
    this.byQuestion.set(id, flight);
  }

  forgetQuestion(id: RequestId): void {
    this.byQuestion.delete(id);
  }

  /** On a shared stream, a question of the 2025 revisions names no call. It is never guessed among several. */
  askerOf(id: RequestId): Flight | undefined {
    return this.byQuestion.get(id) ?? (this.count === 1 ? this.byTicket.find(Boolean) : undefined);
  }
}
