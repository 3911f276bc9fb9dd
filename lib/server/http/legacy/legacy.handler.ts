import {
  isSpecType,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type MessageExtraInfo,
  type RequestId,
  Server,
  SUPPORTED_PROTOCOL_VERSIONS,
  type Transport,
} from '@modelcontextprotocol/server';
import { assertMethods } from '../../../support/errors.js';
import { nextTurn } from '../../../support/event-loop.js';
import { BatchResponses, batchText, checkBatch } from '../../batch.js';
import type { Connection } from '../../endpoint-catalog.js';
import { notificationOf } from '../../notifications/notices.js';
import { ONLY_JSON } from '../../peer.js';
import { isId, type Refusal, refusal } from '../../refusal.js';
import type { ServerHost } from '../../server-host.js';
import { holderOf } from '../sender.js';
import type { EventStream } from '../event-stream.js';
import {
  type Accepted,
  acceptedBy,
  type Exchange,
  sendAnswer,
  sendNoAnswer,
  toWebRequest,
} from '../exchange.js';
import type { SessionSettings } from './session-settings.js';
import { forwardResponse, ServerRequests, Session, SessionServer } from './session.js';

const NO_SESSION: Refusal = {
  status: 404,
  code: -32001,
  message: 'Session not found. Send initialize again.',
};

/**
 * Serves the requests of the 2025 revisions that do not take the direct path. Sessions are not stored, so each POST
 * gets a new SDK server. A GET opens the session's stream of notifications, and a DELETE ends its streams.
 */
export class LegacyHandler {
  constructor(
    private readonly serverHost: ServerHost,
    private readonly settings: SessionSettings,
  ) {
    assertMethods(Server.prototype, '@modelcontextprotocol/server', 'Server', ['_getRequestHandler']);
  }

  async handle(exchange: Exchange, connection: Connection): Promise<void> {
    const { body } = exchange;
    const { method } = exchange.request;
    const messages = (method === 'POST' ? [body].flat() : []) as JSONRPCMessage[];
    const initializes = messages.some((message) => 'method' in message && message.method === 'initialize');
    const id = initializes ? undefined : exchange.header('mcp-session-id');
    const session =
      id === undefined ? undefined : Session.read(id, exchange.identity, this.serverHost.replicas);
    const refused = id !== undefined && !session ? NO_SESSION : checkRequest(exchange, messages, initializes);
    if (refused) return exchange.refuse(refused);

    if (method === 'POST') return this.post(exchange, connection, messages, session);
    if (!session)
      return exchange.refuse(
        refusal(405, `${method} needs the Mcp-Session-Id that initialize gave.`, { allow: 'POST' }),
      );
    if (method === 'GET') return this.listen(exchange, connection, session);
    session.publish('end');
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
      if (!('method' in message)) forwardResponse(message, connection.caller(), session);
      else if ('id' in message) requests.push(message);
      else if (message.method === 'notifications/cancelled' && isId(message.params?.requestId))
        session?.publish('cancel', message.params.requestId);
    }
    if (requests.length === 0) return exchange.send(202);

    const { catalog, caller } = connection;
    const initializes = requests.some(({ method }) => method === 'initialize');
    const { serverHost, settings } = this;
    const instructions = initializes ? await catalog.instructions(caller()) : undefined;
    const server = new SessionServer(serverHost.app.info, serverHost.serverOptions(connection, instructions));
    const held = new BatchResponses(serverHost.pendingBytes, holderOf(exchange.request));
    const transport = new PostTransport(exchange, held, session);
    serverHost.registerHandlers(server, {
      ...connection,
      watch: (uri, wanted) => session && settings.watch(session, uri, wanted),
      revision: exchange.header('mcp-protocol-version'),
      takesOnlyJson: acceptedBy(exchange) === 'json',
    });
    if (session) {
      for (const request of requests)
        if (isSpecType.SetLevelRequest(request)) settings.setLogLevel(session, request.params.level);
      await server.restore(session, settings.logLevel(session));
    } else {
      transport.headers = (): Record<string, string> => {
        const version = server.getNegotiatedProtocolVersion();
        return version ? { 'mcp-session-id': Session.newId(version, server.getClientCapabilities()) } : {};
      };
    }
    await server.connect(transport);
    await transport.serve(requests, { request: toWebRequest(exchange), authInfo: connection.caller().auth });
  }

  private listen(
    exchange: Exchange,
    { catalog, caller }: Connection,
    session: Session,
  ): PromiseLike<void> | void {
    const full = exchange.reserveStream(caller());
    if (full) return exchange.refuse(full);
    const stream = exchange.openStream();
    // Some proxies hold the headers back until a first byte follows them.
    stream.write(': open\n\n');
    exchange.onClose(session.on('end', undefined, () => stream.end()));
    exchange.onClose(
      this.settings.streams.add(session.key, caller(), (event) => {
        const notification = notificationOf(event, catalog.capabilities);
        if (notification) stream.send({ jsonrpc: '2.0', ...notification });
      }),
    );
  }
}

function checkRequest(
  exchange: Exchange,
  messages: JSONRPCMessage[],
  initializes: boolean,
): Refusal | undefined {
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

const MAX_HELD_BYTES = 64 * 1024;

/**
 * The SDK transport for one POST. The response is JSON, and becomes an event stream if the server sends a message
 * before its answer. A client that accepts only JSON does not get such messages. The client's answers and cancellations
 * come in other POSTs, and reach this one through the `Session`.
 */
class PostTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  readonly sessionId?: string;
  /** Gives the extra headers of a response that is not streamed. */
  headers = (): Record<string, string> => ({});

  private readonly waiting = new Set<RequestId>();
  private readonly accepted: Accepted;
  private readonly serverRequests: ServerRequests;
  private readonly cleanups: (() => void)[] = [];
  private stream?: EventStream;
  private begun!: (sending?: PromiseLike<void> | void) => void;
  private closed = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly held: BatchResponses,
    private readonly session?: Session,
  ) {
    this.sessionId = session?.id;
    this.accepted = acceptedBy(exchange);
    this.serverRequests = new ServerRequests(session, { request: exchange.request }, (answer) =>
      this.onmessage?.(answer),
    );
  }

  async start(): Promise<void> {}

  /** Resolves once the response has begun. */
  serve(requests: JSONRPCRequest[], extra: MessageExtraInfo): Promise<void> {
    return new Promise((resolve) => {
      this.begun = resolve;
      for (const { id } of requests) {
        this.waiting.add(id);
        const unlisten = this.session?.on('cancel', id, () => {
          this.onmessage?.({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: id } });
          this.settle(id);
        });
        if (unlisten) this.cleanups.push(unlisten);
      }
      this.exchange.onClose(() => void this.close());
      void this.dispatch(requests, extra);
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.closed) return;
    if ('method' in message) {
      if (this.accepted !== 'json') this.open().send(this.serverRequests.outbound(message));
      else if ('id' in message) throw new Error(`${message.method} cannot be sent: ${ONLY_JSON}`);
      return;
    }
    const { body } = this.exchange.request;
    const text = JSON.stringify(message);
    const id = message.id as RequestId;
    if (!this.stream && [body].flat().length === 1) {
      const answer = Array.isArray(body) ? `[${text}]` : text;
      if (this.waiting.delete(id)) this.begun(sendAnswer(this.exchange, answer, this.headers()));
      return;
    }
    if (this.accepted === 'json') this.held.add(text, id);
    else if (!this.tryToHold(text, id)) this.open().sendJson(text);
    this.settle(id);
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    for (const cleanup of this.cleanups) cleanup();
    this.serverRequests.close();
    this.held.take();
    this.begun();
    this.onclose?.();
  }

  /** One request per turn of the event loop, or a batch's results would all be in memory before one is sent. */
  private async dispatch(requests: JSONRPCRequest[], extra: MessageExtraInfo): Promise<void> {
    for (const request of requests) {
      if (request !== requests[0]) await nextTurn();
      if (!this.closed && this.waiting.has(request.id)) this.onmessage?.(request, extra);
    }
  }

  private settle(id: RequestId): void {
    if (!this.waiting.delete(id) || this.waiting.size > 0) return;
    if (this.stream) return this.stream.end();
    const responses = this.held.take();
    const { exchange } = this;
    this.begun(
      responses.length > 0
        ? sendAnswer(exchange, batchText(responses), this.headers())
        : sendNoAnswer(exchange),
    );
  }

  /** Holds a small result for one JSON response. A large one is streamed, and does not wait for the slowest call. */
  private tryToHold(text: string, id: RequestId): boolean {
    const isSmall = this.held.bytes + text.length <= MAX_HELD_BYTES;
    return !this.stream && this.accepted === 'both' && isSmall && this.held.tryAdd(text, id);
  }

  private open(): EventStream {
    if (!this.stream) {
      this.stream = this.exchange.openStream([this.exchange.request.body].flat().length);
      for (const { text } of this.held.take()) this.stream.sendJson(text);
      this.begun();
    }
    return this.stream;
  }
}
