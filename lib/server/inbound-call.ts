import type {
  CallToolResult,
  ClientCapabilities,
  ElicitResult,
  InputRequiredResult,
  ProgressToken,
  ServerContext,
} from '@modelcontextprotocol/server';
import { isInputRequiredResult } from '@modelcontextprotocol/server';
import { type Binding, perform } from '../call/call-chain.js';
import { type Call, type McpRequestHandle, RoundEnded } from '../call/call.js';
import type { Caller, ToolProgress, ToolResult } from '../call/call.types.js';
import { identityOf } from '../call/identity.js';
import type { Question } from '../call/question.js';
import { ToolError } from '../call/tool.error.js';
import { digest } from '../support/text.js';
import { ignore, MAX_DELAY_MS, never } from '../support/waiting.js';
import { errorResult } from '../tool/content-blocks.js';
import { type Era, sentResult } from '../tool/tool-listing.js';
import type { ToolDefinition } from '../tool/tool.types.js';
import { callDigest, type ElicitationState, type RoundState } from './questions/elicitation-state.js';

/** The client at the other end of one request. */
export interface Peer {
  readonly era: Era;
  readonly capabilities?: ClientCapabilities;
  readonly progressToken?: ProgressToken;
  readonly state?: RoundState;
  readonly mcp: ServerContext;
}

/** A call on behalf of an MCP client. It sends the client the progress and the questions, as its era wants them. */
export class InboundCall<Result = unknown> implements McpRequestHandle {
  readonly outcome: Promise<Result | InputRequiredResult>;
  /** There from the constructor on. */
  call!: Call;
  private endRound!: (result: Promise<InputRequiredResult>) => void;
  private questionKeys?: string[];
  private roundEnds = false;

  constructor(
    binding: Binding<Result>,
    args: unknown,
    private readonly caller: Caller,
    private readonly peer: Peer,
    private readonly elicitation: ElicitationState,
  ) {
    this.outcome = new Promise((resolve, reject) => {
      this.endRound = resolve;
      perform(binding, args, {
        request: caller.request,
        auth: caller.auth,
        skipGuards: caller.skipGuards,
        mcpRequest: this,
        onProgress: (progress) => this.report(progress),
        onElicit: (question, { signal }) => this.ask(question, signal),
      }).then(resolve, reject);
    });
  }

  get mcp(): ServerContext {
    return this.peer.mcp;
  }

  attach(call: Call): void {
    this.call = call;
  }

  private report(progress: ToolProgress): void {
    const { progressToken } = this.peer;
    if (progressToken === undefined) return;
    this.mcp.mcpReq
      .notify({ method: 'notifications/progress', params: { ...progress, progressToken } })
      .catch(ignore);
  }

  private async ask(question: Question, signal: AbortSignal): Promise<ElicitResult> {
    const { displayName } = this.call.operation;
    const modes = this.peer.capabilities?.elicitation;
    if (!modes || (modes.url && !modes.form)) {
      throw new ToolError(
        `${displayName} has to ask the user, and this client does not support elicitation. Use one that does.`,
      );
    }
    if (this.peer.era === 'modern') return this.askInRounds(question);
    const request = { method: 'elicitation/create', params: { ...question, mode: 'form' } } as const;
    return this.mcp.mcpReq.send(request, { signal, timeout: MAX_DELAY_MS }).catch((cause: unknown) => {
      throw new ToolError(`${displayName} asked the user, and the client gave no answer.`, { cause });
    });
  }

  /** The caller is checked only now, because the tool's own guards may be the ones that identify it. */
  private askInRounds(question: Question): ElicitResult | Promise<never> {
    const { operation, args } = this.call;
    const { state } = this.peer;
    const caller = digest(identityOf(this.caller));
    if (state && state.caller !== caller) {
      throw new ToolError(`${operation.displayName} put this question to another user.`, {
        code: 'FORBIDDEN',
      });
    }

    // An answer belongs to a question's text, so a run that takes another branch cannot reuse it.
    const text = digest(JSON.stringify(question));
    const earlier = (this.questionKeys ??= []).filter((key) => key.startsWith(text)).length;
    const asked = `${text}.${earlier}`;
    this.questionKeys.push(asked);
    const answers = state?.answers ?? {};
    if (answers[asked]) return answers[asked];

    if (!this.roundEnds) {
      this.roundEnds = true;
      this.endRound(
        this.elicitation.end(question, { call: callDigest(operation, args), caller, answers, asked }),
      );
      this.call.abort(new RoundEnded());
    }
    return never();
  }
}

/** What a client gets for a tool call. A failure is a result too, so that the model can read it. */
export function toolAnswer(
  outcome: Promise<ToolResult | InputRequiredResult>,
  definition: ToolDefinition,
  era: Era,
): Promise<CallToolResult | InputRequiredResult> {
  return outcome.then(
    (result) => (isInputRequiredResult(result) ? result : sentResult(result, definition, era)),
    (error: ToolError) => errorResult(error),
  );
}
