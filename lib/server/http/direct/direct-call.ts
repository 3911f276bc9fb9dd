import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequiredResult,
  isInputRequiredResult,
  type ProgressToken,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Arrival } from '../../../call/call-events.js';
import type { Caller } from '../../../call/call.types.js';
import { isTaskHandle } from '../../../tasks/task-handle.js';
import type { ToolTarget } from '../../../tool/tool-binding.js';
import type { Era } from '../../../tool/tool-listing.js';
import type { Resume } from '../../handlers/connection.js';
import { type CallHost, InboundCall } from '../../inbound-call.js';
import type { Revision } from '../../older-revisions.js';
import { clientIn, type Peer } from '../../peer.js';
import { declaresTasks } from '../../tasks/tasks-extension.js';
import { toolAnswer } from '../../tool-answer.js';
import { acceptedBy, sendAnswer, sendNoAnswer } from '../accept.js';
import type { Exchange } from '../exchange.js';
import type { DirectRequest } from './regular-request.js';
import { standInContext } from './stand-in-context.js';

export interface DirectHost {
  readonly calls: CallHost;
  /** The `_meta` that names the server, in protocol 2026-07-28. */
  readonly stamp: object;
  viaSdk(exchange: Exchange, caller: Caller, resume?: Resume): Promise<void>;
}

/** One `tools/call` on the direct path. If it turns out to need the client, the SDK takes the request over. */
export class DirectCall implements Peer {
  readonly via = 'http';
  readonly era: Era;
  readonly progressToken?: ProgressToken;

  private running!: InboundCall;
  private answer!: Promise<CallToolResult | InputRequiredResult>;
  private responded!: (sending: PromiseLike<void> | void) => void;
  private cancelled = false;
  private standIn?: ServerContext;
  private handedOver?: Promise<ServerContext>;

  constructor(
    private readonly request: DirectRequest,
    private readonly host: DirectHost,
  ) {
    ({ era: this.era, progressToken: this.progressToken } = request.message);
  }

  get capabilities(): ClientCapabilities | undefined {
    const { session, message } = this.request;
    return (
      session?.capabilities ??
      (message.meta?.[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined)
    );
  }

  get takesTasks(): boolean {
    return this.era === 'modern' && declaresTasks(this.capabilities);
  }

  get revision(): Revision {
    return this.request.revision;
  }

  get takesOnlyJson(): boolean {
    return acceptedBy(this.request.exchange) === 'json';
  }

  get client(): Arrival['client'] {
    return clientIn(this.request.message.meta);
  }

  get mcp(): ServerContext {
    return (this.standIn ??= standInContext(
      this.request,
      () => this.handOver(),
      () => this.running.call.signal,
    ));
  }

  /** Resolves once the response has begun. */
  run({ binding, args }: ToolTarget): Promise<void> {
    const { message, exchange, caller, session } = this.request;
    return new Promise((resolve, reject) => {
      this.responded = resolve;
      const running = new InboundCall(binding, args, caller, this, this.host.calls);
      this.running = running;
      this.answer = toolAnswer(running.outcome, binding.operation.definition, this);
      // Only a protocol error rejects it, and the SDK words those.
      this.answer
        .then(
          (result) => this.respond(result),
          () => void this.handOver(),
        )
        .catch(reject);

      const unlisten = session?.on('cancel', message.id, () => {
        this.cancelled = true;
        running.call.cancel();
      });
      exchange.onClose(() => {
        unlisten?.();
        running.onRequestEnd();
      });
    });
  }

  private respond(result: CallToolResult | InputRequiredResult): void {
    const { exchange, message } = this.request;
    if (this.handedOver || isInputRequiredResult(result)) return void this.handOver();
    if (this.cancelled) return this.responded(sendNoAnswer(exchange));
    const body = {
      jsonrpc: '2.0',
      id: message.id,
      result: this.era === 'legacy' ? result : this.stamped(result),
    };
    this.responded(sendAnswer(exchange, JSON.stringify(body)));
  }

  private stamped(result: CallToolResult): object {
    const { stamp } = this.host;
    if (isTaskHandle(result)) return { ...result, _meta: stamp };
    const { content, structuredContent, isError, _meta } = result;
    return {
      content,
      structuredContent,
      isError,
      resultType: 'complete',
      _meta: _meta ? { ...stamp, ..._meta } : stamp,
    };
  }

  /** Resolves to the SDK's context for the request. The SDK then sends this call's answer. */
  private handOver(): Promise<ServerContext> {
    const { exchange, caller } = this.request;
    return (this.handedOver ??= new Promise((resolve) => {
      const resume: Resume = (mcp) => {
        resolve(mcp);
        return this.answer;
      };
      this.responded(this.host.viaSdk(exchange, caller, resume));
    }));
  }
}
