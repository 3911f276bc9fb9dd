import { randomUUID } from 'node:crypto';
import type { ElicitResult } from '@modelcontextprotocol/server';
import { HttpException } from '@nestjs/common';
import { ToolError } from '../../call/tool.error.js';
import { RecentMap } from '../../support/recent-map.js';
import { ignore, watchSignal } from '../../support/waiting.js';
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

/** How long an owner has to say that it is there, before the call starts again without it. */
const CLAIM_MS = 2000;
const SILENCE_MS = 5 * HEARTBEAT_MS;
const MAX_CLAIMS = 50_000;

/** Takes answers to the calls that wait for them: the receiver's side of the protocol. */
export class AnswerRouter {
  /**
   * The ticket that holds each answered question. Every replica keeps these, so that an answer still counts
   * once after the owner has died.
   */
  private readonly claims = new RecentMap<string, string>(MAX_CLAIMS);

  constructor(private readonly replicas: ReplicaEvents) {
    // Two requests may claim at once. Every replica then picks the same winner, whichever it heard first.
    replicas.on<Claim>(CLAIMS_TOPIC, ({ id, ticket }) => {
      const rival = this.claims.get(id);
      if (rival === undefined || ticket < rival) this.claims.set(id, ticket);
    });
  }

  /**
   * After `resumed`, the call's output goes to `reply`. After `restart`, it is for this request to start the call
   * again. `refused` is for a question that has had its answer, or whose call is over.
   */
  async deliver(
    { id, owner }: { id: string; owner: string },
    answer: ElicitResult | undefined,
    reply: Reply,
    signal: AbortSignal,
  ): Promise<'resumed' | 'restart' | 'refused'> {
    if (this.claims.get(id)) return 'refused';
    const claim: Claim = { id, owner, receiver: this.replicas.origin, ticket: randomUUID() };
    const isWaiting = await this.findOwner(claim);
    if (isWaiting === false) return 'refused';
    if (isWaiting && !signal.aborted) {
      this.resume(claim, answer, reply, signal);
      return 'resumed';
    }
    if (this.claims.get(id) !== claim.ticket) return 'refused';
    this.tellOwner({ ...claim, do: 'unwind' });
    return 'restart';
  }

  /** Resolves to whether the call waits there, or to `undefined` if the owner is silent. */
  private findOwner(claim: Claim): Promise<boolean | undefined> {
    return new Promise((resolve) => {
      const settle = (isWaiting?: boolean): void => {
        clearTimeout(timer);
        stopListening();
        resolve(isWaiting);
      };
      // After a stall of this process, the owner's reply may be in the socket already. It is read first.
      const timer = setTimeout(() => setImmediate(settle), CLAIM_MS);
      const stopListening = this.replicas.on<ToReceiver>(replyTopic(claim.ticket), (message) => {
        if (message.is === 'found') settle(message.waiting);
      });
      this.replicas.publish(CLAIMS_TOPIC, claim);
    });
  }

  private resume(claim: Claim, answer: ElicitResult | undefined, reply: Reply, signal: AbortSignal): void {
    const stop = (): void => {
      clearTimeout(silence);
      stopListening();
      unwatch();
    };
    const giveUp = (error: ToolError): void => {
      stop();
      this.tellOwner({ ...claim, do: 'cancel' });
      reply.reject(error);
    };
    const lost = 'The replica that runs this call has stopped answering. The tool may have run.';
    const silence = setTimeout(() => giveUp(new ToolError(lost, { code: 'CONNECTION_LOST' })), SILENCE_MS);
    const unwatch = watchSignal(signal, () =>
      giveUp(new ToolError('The call was aborted.', { code: 'ABORTED' })),
    );
    const stopListening = this.replicas.on<ToReceiver>(replyTopic(claim.ticket), (message) => {
      silence.refresh();
      if (message.is === 'heartbeat') return;
      if (message.is === 'progress') return reply.progress(message.progress);
      if (message.is === 'tell') return void reply.tell(message.method, message.args).catch(ignore);
      stop();
      if (message.is === 'result') reply.resolve(message.result);
      else reply.reject(errorIn(message));
    });
    this.tellOwner({ ...claim, do: 'resume', answer });
  }

  private tellOwner(message: ToOwner): void {
    this.replicas.send(message.owner, ownerTopic(message.owner), message);
  }
}

function errorIn(message: Extract<ToReceiver, { is: 'error' | 'found' }>): ToolError {
  if (message.is === 'found') return new ToolError('The question is no longer open.', { code: 'ABORTED' });
  const { error, status } = message;
  // For a resource or a prompt, the status of an `HttpException` decides the protocol error.
  return new ToolError(error.message, {
    ...error,
    cause: status && new HttpException(error.message, status),
  });
}
