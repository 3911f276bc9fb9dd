import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  INTERNAL_ERROR,
  isInputRequiredResult,
  MissingRequiredClientCapabilityError,
  type Notification,
  type ProgressToken,
  ProtocolError,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Arrival } from '../../../call/call-events.js';
import type { ToolResult } from '../../../call/call.types.js';
import type { Revision } from '../../../protocol/revisions.js';
import type { Era } from '../../../protocol/tool-listing.js';
import type { ToolTarget } from '../../../tool/tool-binding.js';
import { InboundCall } from '../../inbound-call.js';
import { clientIn, type Peer } from '../../peer.js';
import { type ToolAnswer, toolAnswer } from '../../tool-answer.js';
import { BackChannel } from './back-channel.js';
import type { DirectHost } from './direct-host.js';
import { DirectResponse } from './direct-response.js';
import type { DirectRequest } from './regular-request.js';
import { standInContext } from './stand-in-context.js';
import type { Span } from './tracing.js';

/** One `tools/call` on the direct path, from its start to its answer. */
export class DirectCall implements Peer {
  readonly via = 'http';
  readonly era: Era;
  readonly progressToken?: ProgressToken;
  readonly meta?: object;

  private readonly response: DirectResponse;
  private running!: InboundCall<ToolResult>;
  private span?: Span;
  private context?: ServerContext;
  private line?: Promise<BackChannel>;
  private ended?: 'cancelled' | 'closed';

  constructor(
    private readonly request: DirectRequest,
    private readonly target: ToolTarget,
    private readonly host: DirectHost,
  ) {
    ({ era: this.era, progressToken: this.progressToken, meta: this.meta } = request.message);
    this.response = new DirectResponse(request.exchange);
  }

  get capabilities(): ClientCapabilities | undefined {
    const { session, message } = this.request;
    return (
      session?.capabilities ??
      (message.meta?.[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined)
    );
  }

  get revision(): Revision {
    return this.request.revision;
  }

  get takesOnlyJson(): boolean {
    return this.response.takesOnlyJson;
  }

  get client(): Arrival['client'] {
    return clientIn(this.request.message.meta);
  }

  get mcp(): ServerContext {
    return (this.context ??= standInContext(
      this.request,
      async () => (await this.openLine()).contextFor(this.mcp),
      () => this.running.call.signal,
    ));
  }

  supports(extension: string): boolean {
    return this.era === 'modern' && this.capabilities?.extensions?.[extension] !== undefined;
  }

  async sendProgress(notification: Notification): Promise<void> {
    const write = (sent: Notification): void => this.response.sendAhead({ jsonrpc: '2.0', ...sent });
    if (this.host.tracing) this.host.tracing.send(this.request, notification, write);
    else write(notification);
  }

  /** Resolves once the response has begun. */
  run(): Promise<void> {
    const { message, exchange, session } = this.request;
    const span = (this.span = this.host.tracing?.receive(this.request));
    (span ? span.run(() => this.answer()) : this.answer())
      .then(
        (result) => this.sendResult(result),
        (error: Error) => this.sendError(error),
      )
      .catch((error: Error) => this.response.fail(error));

    const unlisten = session?.on('cancel', message.id, () => this.end('cancelled'));
    exchange.onClose(() => {
      unlisten?.();
      this.end('closed');
    });
    return this.response.begun;
  }

  private async answer(): Promise<ToolAnswer> {
    const result = await this.runTool();
    if (!isInputRequiredResult(result)) return result;
    return (await this.openLine()).settle(result, this.mcp, (withAnswers) => {
      this.context = withAnswers;
      return this.runTool();
    });
  }

  private runTool(): Promise<ToolAnswer> {
    const { binding, args } = this.target;
    this.running = new InboundCall(binding, args, this.request.caller, this, this.host.serverHost);
    return toolAnswer(this.running.outcome, binding.operation.definition, this, this.host.catalog);
  }

  private async openLine(): Promise<BackChannel> {
    const line = await (this.line ??= BackChannel.open(this.request, this.response, this.host));
    if (this.ended) await line.close();
    return line;
  }

  /** The client has cancelled the request, or its response is over. */
  private end(how: 'cancelled' | 'closed'): void {
    this.ended ??= how;
    this.span?.end({ type: how });
    this.running.onRequestEnd();
    if (this.line) this.openLine().catch((error: Error) => this.response.fail(error));
  }

  private sendResult(answer: ToolAnswer): void {
    const result = this.era === 'legacy' ? answer : this.stamped(answer);
    this.span?.end({ type: 'result', result });
    this.response.end(this.ended ? undefined : { jsonrpc: '2.0', id: this.request.message.id, result });
  }

  private sendError(cause: Error): void {
    const { code, data } = cause instanceof ProtocolError ? cause : { code: INTERNAL_ERROR, data: undefined };
    const error = { code, message: cause.message, data };
    this.span?.end({ type: 'error', error, cause });
    const status = cause instanceof MissingRequiredClientCapabilityError ? 400 : 200;
    this.response.end(
      this.ended ? undefined : { jsonrpc: '2.0', id: this.request.message.id, error },
      status,
    );
  }

  private stamped(answer: ToolAnswer): object {
    const { stamp } = this.host;
    const _meta = answer._meta ? { ...stamp, ...answer._meta } : stamp;
    if ('resultType' in answer) return { ...answer, _meta };
    const { content, structuredContent, isError } = answer;
    return { content, structuredContent, isError, resultType: 'complete', _meta };
  }
}
