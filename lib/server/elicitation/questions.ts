import type { OperationInfo } from '../../call/call.js';
import type { Limits } from '../../call/limits.js';
import { ToolError } from '../../call/tool.error.js';
import { SharedLimit } from '../../support/shared-limit.js';
import type { ReplicaEvents } from '../replica-events.js';
import { AnswerRouter } from './answer-router.js';
import { ElicitationState } from './elicitation-state.js';
import { SuspendedCalls } from './suspended-calls.js';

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
