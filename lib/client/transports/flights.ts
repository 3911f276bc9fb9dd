import type { JSONRPCMessage, RequestId, TransportSendOptions } from '@modelcontextprotocol/client';
import type { Call } from '../../tool/call.js';
import { Slots } from '../../tool/slots.js';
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
 * flight's slot goes there.
 */
export class Flights extends Slots<Flight> {
  private readonly byQuestion = new Map<RequestId, Flight>();

  /** The call that an outgoing message belongs to. */
  senderOf(message: JSONRPCMessage, options?: TransportSendOptions): Flight | undefined {
    if ('method' in message) return this.get(options?.relatedRequestId as number);
    const flight = this.byQuestion.get(message.id as RequestId);
    this.forgetQuestion(message.id as RequestId);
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
    return this.byQuestion.get(id) ?? (this.size === 1 ? this.where()[0] : undefined);
  }
}
