import type { ElicitResult } from '@modelcontextprotocol/server';
import type { Question } from '../../call/call-context.js';
import type { Call, OperationInfo } from '../../call/call.js';
import { explainFailure } from '../../call/failure.js';
import { defaultName } from '../../call/identity.js';
import type { Limits } from '../../call/runtime.js';
import { ToolError } from '../../call/tool.error.js';
import { Share, SharedLimit } from '../../support/shared-limit.js';
import { digest } from '../../support/text.js';
import { watchSignal } from '../../support/waiting.js';
import type { ReplicaEvents } from '../notifications/replica-events.js';
import type { Peer, Reply } from '../peer.js';
import { AnswerRouter, type SuspendedCall, SuspendedCalls, takeSender } from './answer-routing.js';
import { askedAnotherUser, callDigest, ElicitationState, type QuestionState } from './elicitation-state.js';

/** What the questions of all an app's MCP clients share. */
export class Questions {
  readonly states: ElicitationState;
  readonly suspended: SuspendedCalls;
  readonly router: AnswerRouter;
  /** `limits.maxOpenQuestions` */
  readonly open: SharedLimit;

  constructor(stateSecret: string | undefined, limits: Limits, replicas: ReplicaEvents) {
    this.open = new SharedLimit(limits.maxOpenQuestions);
    this.states = new ElicitationState(stateSecret, limits.maxTotalMs);
    this.suspended = new SuspendedCalls(replicas);
    this.router = new AnswerRouter(replicas);
  }

  /** Throws if no more questions may be open. */
  checkRoom({ displayName }: OperationInfo): void {
    const { used, limit } = this.open;
    if (used < limit) return;
    throw new ToolError(
      `${displayName} has to ask the user, and the server has reached its limit of ${limit} open questions. It is safe to try again later.`,
      { code: 'UNAVAILABLE' },
    );
  }
}

/** The call whose questions these are. */
export interface AskingCall {
  readonly call: Call;
  readonly peer: Peer;
  /** The response that is open. There is none between a question and its answer. */
  reply?: Reply;
  readonly checkpoint?: string;
  /** Sends the call's outcome, if it has one and a response is open. */
  deliver(): void;
}

interface OpenQuestion {
  readonly key: string;
  readonly question: Question;
  answer(result: ElicitResult): void;
}

/** The questions of one call in protocol 2026-07-28. Each ends a request, and the call waits for the next. */
export class QuestionRounds implements SuspendedCall {
  private readonly answers: QuestionState['answers'];
  private readonly keys: string[] = [];
  /** In the order of asking. The client gets one at a time. */
  private open: OpenQuestion[] = [];
  private readonly place: Share;
  private suspension?: { id: string; key: string; expiry?: NodeJS.Timeout };

  /** `state` is there when the call has started again from the top, and holds the answers so far. */
  constructor(
    private readonly asking: AskingCall,
    private readonly questions: Questions,
    private readonly state?: QuestionState,
  ) {
    this.answers = { ...state?.answers };
    this.place = new Share(questions.open);
  }

  ask(question: Question, signal: AbortSignal): ElicitResult | Promise<ElicitResult> {
    const { operation, caller, identity } = this.asking.call;
    const { state } = this;
    // The caller is checked only now, because the tool's own guards may be the ones that identify it.
    if (state && state.caller !== (state.byPolicy ? identity.owner : digest(defaultName(caller))))
      throw askedAnotherUser(operation);

    // An answer belongs to a question's text, so a run that takes another branch cannot reuse it.
    const text = digest(JSON.stringify(question));
    const key = `${text}.${this.keys.filter((earlier) => earlier.startsWith(text)).length}`;
    this.keys.push(key);
    if (this.answers[key]) return this.answers[key];

    this.questions.checkRoom(operation);
    return new Promise((answer) => {
      this.open.push({ key, question, answer });
      // The signal is that of the call that asks, which may be an inner one that ends before this one.
      watchSignal(signal, () => (this.open = this.open.filter((other) => other.key !== key)));
      this.sendNext();
    });
  }

  resume(marked: ElicitResult | undefined, reply: Reply): void {
    const answer = marked && takeSender(marked, this.asking.call.options);
    const key = this.suspension?.key ?? '';
    this.release();
    this.asking.reply = reply;
    if (answer) {
      this.answers[key] = answer;
      this.open.find((question) => question.key === key)?.answer(answer);
      this.open = this.open.filter((question) => question.key !== key);
    }
    this.asking.deliver();
    this.sendNext();
  }

  unwind(error: ToolError): void {
    this.release();

    this.asking.call.abort(error);
  }

  /** A tool may finish without its answer. The client will still bring that, and then gets the outcome. */
  onEnded(): void {
    const { suspension, asking } = this;
    if (!suspension || asking.call.failure) return this.release();
    suspension.expiry = setTimeout(() => this.release(), asking.call.runtime.limits.maxTotalMs).unref();
  }

  private sendNext(): void {
    const { asking, questions } = this;
    const { call, reply } = asking;
    const [next] = this.open;
    if (!next || !reply) return;

    const { owner } = call.identity;
    const suspended = { ...questions.suspended.add(this), admitted: owner };
    const state: QuestionState = {
      call: callDigest(call.operation, call.sentArgs),
      caller: owner,
      byPolicy: true,
      answers: this.answers,
      asked: next.key,
      task: asking.checkpoint,
      suspended,
    };
    asking.reply = undefined;
    this.place.resize(1);
    this.suspension = { id: suspended.id, key: next.key };
    questions.states.write(next.question, state).then(reply.resolve, (error: unknown) => {
      const failure = explainFailure(error, call);
      this.unwind(failure);
      reply.reject(failure);
    });
  }

  private release(): void {
    if (!this.suspension) return;
    clearTimeout(this.suspension.expiry);
    this.questions.suspended.delete(this.suspension.id);
    this.suspension = undefined;
    this.place.resize(0);
  }
}
