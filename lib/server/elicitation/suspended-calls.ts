import { randomUUID } from 'node:crypto';
import type { ElicitResult } from '@modelcontextprotocol/server';
import { clientErrorStatus } from '../../call/failure.js';
import { StartsAgain } from '../../call/restarts.js';
import { ShutDown } from '../../call/runtime.js';
import { ToolError } from '../../call/tool.error.js';
import type { Reply } from '../peer.js';
import type { ReplicaEvents } from '../replica-events.js';
import {
  type Claim,
  CLAIMS_TOPIC,
  HEARTBEAT_MS,
  ownerTopic,
  replyTopic,
  type ToOwner,
  type ToReceiver,
} from './resume-protocol.js';

/** A call that waits for an answer. */
export interface SuspendedCall {
  /** Lets the call go on, with its output going to `reply`. Without an answer, it asks again. */
  resume(answer: ElicitResult | undefined, reply: Reply): void;
  /** Ends the call, so that its `finally` blocks run.  */
  unwind(error: ToolError): void;
}

/** The calls that wait in this process for an answer from a 2026 client: the owner's side of the protocol. */
export class SuspendedCalls {
  private readonly waiting = new Map<string, SuspendedCall>();
  /** The calls that have been resumed, by the ticket of the request that they now answer. */
  private readonly resumed = new Map<string, SuspendedCall>();
  /** Set by the shutdown: the questions that it has given up. */
  private unwound?: Set<string>;

  constructor(private readonly replicas: ReplicaEvents) {
    replicas.on<Claim>(CLAIMS_TOPIC, (claim) => {
      // Silence is what makes the receiver start the call again.
      if (claim.owner === replicas.origin && !this.unwound?.has(claim.id)) this.answerClaim(claim);
    });
    replicas.on<ToOwner>(ownerTopic(replicas.origin), (message) => this.obey(message));
  }

  /** Returns where the call can be found. */
  add(call: SuspendedCall): { owner: string; id: string } {
    const id = randomUUID();
    this.waiting.set(id, call);
    if (this.unwound) queueMicrotask(() => this.close());
    return { owner: this.replicas.origin, id };
  }

  delete(id: string): void {
    this.waiting.delete(id);
  }

  /** This process takes no more requests, so the answers can only go to another, where the calls start again. */
  close(): void {
    this.unwound ??= new Set();
    for (const [id, call] of this.waiting) {
      this.waiting.delete(id);
      this.unwound.add(id);
      call.unwind(new ShutDown());
    }
  }

  private answerClaim(claim: Claim): void {
    this.tell(claim, { is: 'found', waiting: this.waiting.has(claim.id) });
  }

  private obey(message: ToOwner): void {
    const { id, ticket } = message;
    if (message.do === 'cancel')
      return this.resumed.get(ticket)?.unwind(new ToolError('The call was aborted.', { code: 'ABORTED' }));

    const call = this.waiting.get(id);
    this.waiting.delete(id);
    if (message.do !== 'resume') return call?.unwind(new StartsAgain());
    // It may have ended, or another request may have answered, since the claim.
    if (!call) return this.answerClaim(message);
    this.resumed.set(ticket, call);
    call.resume(message.answer, this.replyTo(message));
  }

  private replyTo(claim: Claim): Reply {
    const heartbeat = setInterval(() => this.tell(claim, { is: 'heartbeat' }), HEARTBEAT_MS).unref();
    const end = (message: ToReceiver): void => {
      clearInterval(heartbeat);
      this.resumed.delete(claim.ticket);
      this.tell(claim, message);
    };
    return {
      progress: (progress) => this.tell(claim, { is: 'progress', progress }),
      tell: async (method, args) => this.tell(claim, { is: 'tell', method, args }),
      resolve: (result) => end({ is: 'result', result }),
      reject: (error) => {
        const { message, code, content, cause } = error as ToolError;
        end({ is: 'error', error: { message, code, content }, status: clientErrorStatus(cause) });
      },
    };
  }

  private tell({ receiver, ticket }: Claim, message: ToReceiver): void {
    this.replicas.send(receiver, replyTopic(ticket), message);
  }
}
