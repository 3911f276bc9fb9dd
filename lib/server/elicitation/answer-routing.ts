import { randomUUID } from 'node:crypto';
import type { ElicitResult } from '@modelcontextprotocol/server';
import { HttpException } from '@nestjs/common';
import { noteAnswerer } from '../../call/call-options.js';
import type { Caller, ToolProgress } from '../../call/call.types.js';
import { clientErrorStatus } from '../../call/failure.js';
import { ShutDown } from '../../call/runtime.js';
import { StartsAgain, ToolError } from '../../call/tool.error.js';
import { RecentMap } from '../../support/collections.js';
import { isObject } from '../../support/json.js';
import { ignore, watchSignal } from '../../support/waiting.js';
import type { ReplicaEvents } from '../notifications/replica-events.js';
import type { Reply, Telling } from '../peer.js';

/*
 * How an answer gets from the replica that receives it to the owner of the suspended call. The two may be one.
 *
 *   receiver                          owner
 *   Claim (to all)  ───────────────►
 *                   ◄───────────────  'found'
 *   'resume'        ───────────────►  the call goes on
 *                   ◄───────────────  progress, heartbeats, and then a result, an error or the next question
 *
 * A receiver that hears nothing sends 'unwind' instead, and starts the call again itself. It sends only one of
 * the two, so an owner that was merely slow cannot run the action as well.
 */

/** Replicas of several versions share the bus. A change to these messages needs new topics. */
const VERSION = 'q1';

const CLAIMS_TOPIC = `${VERSION} claims`;

function ownerTopic(owner: string): string {
  return `${VERSION} owner ${owner}`;
}

function replyTopic(ticket: string): string {
  return `${VERSION} reply ${ticket}`;
}

/** How often an owner shows that it is still at work on a resumed call. */
const HEARTBEAT_MS = 2000;

/** One request's bid to answer a question. */
interface Claim {
  readonly id: string;
  readonly owner: string;
  readonly receiver: string;
  /** Names the request. */
  readonly ticket: string;
}

type ToOwner = Claim & ({ do: 'resume'; answer?: ElicitResult } | { do: 'cancel' | 'unwind' });

type ToReceiver =
  | { is: 'found'; waiting: boolean }
  | { is: 'heartbeat' }
  | { is: 'progress'; progress: ToolProgress }
  | { is: 'tell'; method: Telling; args: unknown[] }
  | { is: 'result'; result: unknown }
  | { is: 'error'; error: Pick<ToolError, 'message' | 'code' | 'content'>; status?: number };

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

// An answer comes in a request of its own, which any replica may get. The guards of the calls that wait for it are to be
// asked about that request, so the answer carries its token's scopes, and a ticket by which this process finds the rest.

const KEY = 'nestjs-mcp-tools/sender';

const requests = new Map<unknown, object>();

/** Marks an answer with who has sent it. Call `forget` once it has been delivered. */
export function withSender(
  answer: ElicitResult,
  { request, auth }: Caller,
): { marked: ElicitResult; forget(): void } {
  const ticket = randomUUID();
  requests.set(ticket, request as object);
  return {
    marked: { ...answer, _meta: { ...answer._meta, [KEY]: { ticket, scopes: auth?.scopes } } },
    // The waiting call takes it up within this turn of the event loop.
    forget: () => void setImmediate(() => requests.delete(ticket)),
  };
}

/** Notes an answer's sender for the calls of a caller, and gives the answer as it was sent. */
export function takeSender(marked: ElicitResult, asked: Caller): ElicitResult {
  const { _meta: { [KEY]: sender, ...own } = {}, ...answer } = marked;
  if (!isObject(sender)) return marked;
  noteAnswerer(asked, {
    request: requests.get(sender.ticket),
    scopes: Array.isArray(sender.scopes) ? sender.scopes : undefined,
  });
  return Object.keys(own).length > 0 ? { ...answer, _meta: own } : answer;
}
