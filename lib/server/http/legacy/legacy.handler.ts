import {
  isSpecType,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type RequestId,
  Server,
  SUPPORTED_PROTOCOL_VERSIONS,
} from '@modelcontextprotocol/server';
import { assertMethods } from '../../../support/internals.js';
import { BatchResponses, checkBatch } from '../../batch.js';
import type { Connection } from '../../endpoint-catalog.js';
import { notificationOf } from '../../notices.js';
import { type Refusal, refusal } from '../../refusal.js';
import type { ServerHost } from '../../server-host.js';
import { acceptedBy } from '../accept.js';
import type { OpenStreams } from '../event-stream.js';
import type { Exchange } from '../exchange.js';
import { holderOf } from '../pending-body.js';
import { toWebRequest } from '../web-standard.js';
import { PostTransport } from './post.transport.js';
import { passOnAnswer } from './session-questions.js';
import type { SessionSettings } from './session-settings.js';
import { Session } from './session.js';
import { SessionServer } from './session.server.js';

const NO_SESSION: Refusal = {
  status: 404,
  code: -32001,
  message: 'Session not found. Send initialize again.',
};

/** The 2025 revisions, with sessions but no session store: each request gets a server of its own. */
export class LegacyHandler {
  constructor(
    private readonly serverHost: ServerHost,
    private readonly streams: OpenStreams,
    private readonly settings: SessionSettings,
  ) {
    assertMethods(Server.prototype, '@modelcontextprotocol/server', 'Server', ['_getRequestHandler']);
  }

  async handle(exchange: Exchange, connection: Connection): Promise<void> {
    const { method, body } = exchange.request;
    const messages = (method === 'POST' ? [body].flat() : []) as JSONRPCMessage[];
    const initializes = messages.some((message) => 'method' in message && message.method === 'initialize');
    const id = initializes ? undefined : exchange.header('mcp-session-id');
    const session =
      id === undefined ? undefined : Session.read(id, exchange.identity, this.serverHost.replicas);
    const refused = id !== undefined && !session ? NO_SESSION : check(exchange, messages, initializes);
    if (refused) return exchange.refuse(refused);

    if (method === 'POST') return this.post(exchange, connection, messages, session);
    if (!session)
      return exchange.refuse(
        refusal(405, `${method} needs the Mcp-Session-Id that initialize gave.`, { allow: 'POST' }),
      );
    if (method === 'GET') return this.listen(exchange, connection, session);
    session.tell('end');
    return exchange.send(200);
  }

  private async post(
    exchange: Exchange,
    connection: Connection,
    messages: JSONRPCMessage[],
    session?: Session,
  ): Promise<void> {
    const requests: JSONRPCRequest[] = [];
    for (const message of messages) {
      if (!('method' in message)) passOnAnswer(message, connection.caller(), session);
      else if ('id' in message) requests.push(message);
      else if (message.method === 'notifications/cancelled')
        session?.tell('cancel', idOf(message.params?.requestId));
    }
    if (requests.length === 0) return exchange.send(202);

    const { catalog, caller } = connection;
    const greets = requests.some(({ method }) => method === 'initialize');
    const options = this.serverHost.serverOptions(
      connection,
      greets ? await catalog.instructions(caller()) : undefined,
    );
    const server = new SessionServer(this.serverHost.app.info, options);
    const held = new BatchResponses(this.serverHost.pendingBytes, holderOf(exchange.request));
    const transport = new PostTransport(exchange, held, session);
    const watch = (uri: string, wanted: boolean): void =>
      session && this.settings.watch(session, uri, wanted);
    this.serverHost.registerHandlers(server, {
      ...connection,
      watch,
      revision: exchange.header('mcp-protocol-version'),
      takesOnlyJson: acceptedBy(exchange) === 'json',
    });
    if (session) await this.restore(server, session, requests);
    else {
      transport.headers = (): Record<string, string> => {
        const version = server.getNegotiatedProtocolVersion();
        return version ? { 'mcp-session-id': Session.newId(version, server.getClientCapabilities()) } : {};
      };
    }
    await server.connect(transport);
    await transport.serve(requests, { request: toWebRequest(exchange), authInfo: connection.caller().auth });
  }

  private async restore(server: SessionServer, session: Session, requests: JSONRPCRequest[]): Promise<void> {
    for (const request of requests) {
      if (isSpecType.SetLevelRequest(request)) this.settings.setLogLevel(session, request.params.level);
    }
    await server.restore(session, this.settings.logLevel(session));
  }

  private listen(
    exchange: Exchange,
    { catalog, caller }: Connection,
    session: Session,
  ): PromiseLike<void> | void {
    const full = this.streams.reserve((release) => exchange.onClose(release));
    if (full) return exchange.refuse(full);
    const stream = exchange.openStream();
    // Some proxies hold the headers back until a first byte follows them.
    stream.write(': open\n\n');
    exchange.onClose(session.on('end', undefined, () => stream.end()));
    exchange.onClose(
      this.settings.listen(session, caller(), (event) => {
        const notification = notificationOf(event, catalog.capabilities);
        if (notification) stream.send({ jsonrpc: '2.0', ...notification });
      }),
    );
  }
}

function check(exchange: Exchange, messages: JSONRPCMessage[], initializes: boolean): Refusal | undefined {
  const version = exchange.header('mcp-protocol-version');
  if (exchange.request.method !== 'POST' && !exchange.header('mcp-session-id')) return undefined;
  if (messages.length > 0 && acceptedBy(exchange) === 'neither') {
    return refusal(406, 'The Accept header must allow application/json or text/event-stream, and best both.');
  }
  if (!initializes && version !== undefined && !SUPPORTED_PROTOCOL_VERSIONS.includes(version)) {
    return refusal(
      400,
      `Unsupported MCP-Protocol-Version. Sessions have: ${SUPPORTED_PROTOCOL_VERSIONS.join(', ')}.`,
    );
  }
  return checkBatch(messages);
}

function idOf(value: unknown): RequestId | undefined {
  return typeof value === 'string' || typeof value === 'number' ? value : undefined;
}
