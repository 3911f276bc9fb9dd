import type {
  InputRequiredResult,
  JSONRPCNotification,
  JSONRPCRequest,
  ServerContext,
  Transport,
} from '@modelcontextprotocol/server';
import { MODERN_VERSION } from '../../../protocol/tool-listing.js';
import { ONLY_JSON } from '../../peer.js';
import type { ToolAnswer } from '../../tool-answer.js';
import { SessionQuestions } from '../legacy/session-questions.js';
import { SessionServer } from '../legacy/session.server.js';
import type { DirectHost } from './direct-host.js';
import type { DirectResponse } from './direct-response.js';
import type { DirectRequest } from './regular-request.js';

/**
 * What a direct call talks to its client with, if it has more to say than progress. This SDK server gets no request and
 * sends no result. It checks the call's questions and log messages, writes them to the call's response, and waits for
 * the answers.
 */
export class BackChannel extends SessionServer {
  private readonly closed = new AbortController();

  static async open(
    request: DirectRequest,
    response: DirectResponse,
    host: DirectHost,
  ): Promise<BackChannel> {
    const { message, session } = request;
    const { info, openTelemetry } = host.serverHost.app;
    const line = new BackChannel(info, { capabilities: host.catalog.capabilities, openTelemetry });
    if (message.era === 'modern') line._negotiatedProtocolVersion = MODERN_VERSION;
    if (session) await line.restore(session, host.settings.logLevel(session));
    line.onclose = () => line.closed.abort();
    await line.connect(transportFor(request, response));
    return line;
  }

  /** A request's context, with the members that talk to the client. */
  contextFor(silent: ServerContext): ServerContext {
    const mcpReq = {
      ...silent.mcpReq,
      signal: this.closed.signal,
      send: this.request.bind(this),
      notify: this.notification.bind(this),
    };
    return { ...silent, mcpReq: this.buildContext({ sessionId: silent.sessionId, mcpReq }).mcpReq };
  }

  /**
   * Takes a result that asks for input. For a 2026 client the SDK checks it, and it stands. A 2025 client knows no such
   * result, so the SDK asks it the questions, and calls `runAgain` with the answers.
   */
  settle(
    asking: InputRequiredResult,
    silent: ServerContext,
    runAgain: (context: ServerContext) => Promise<ToolAnswer>,
  ): Promise<ToolAnswer> {
    const first = this.contextFor(silent);
    this.setRequestHandler('tools/call', (_request, context) =>
      context === first ? asking : runAgain(context),
    );
    return this.runHandler('tools/call', { name: '' }, first) as Promise<ToolAnswer>;
  }
}

function transportFor({ session, caller }: DirectRequest, response: DirectResponse): Transport {
  const questions = new SessionQuestions(session, caller, (answer) => transport.onmessage?.(answer));
  const transport: Transport = {
    sessionId: session?.id,
    async start() {},
    async send(message) {
      const sent = message as JSONRPCRequest | JSONRPCNotification;
      if ('id' in sent && response.takesOnlyJson)
        throw new Error(`${sent.method} cannot be sent: ${ONLY_JSON}`);
      response.sendAhead(questions.outbound(sent));
    },
    async close() {
      questions.close();
      transport.onclose?.();
    },
  };
  return transport;
}
