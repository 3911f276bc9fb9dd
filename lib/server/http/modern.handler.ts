import { createMcpHandler, type McpHttpHandler, McpServer, Server } from '@modelcontextprotocol/server';
import { assertMethods } from '../../support/internals.js';
import { isObject, type JsonObject } from '../../support/json.js';
import { ignore } from '../../support/waiting.js';
import type { Connection } from '../endpoint-catalog.js';
import { mirrorsHeaders } from '../served-tool.js';
import type { ServerHost } from '../server-host.js';
import { acceptedBy } from './accept.js';
import type { OpenStreams } from './event-stream.js';
import type { Exchange } from './exchange.js';
import { ListenStreams } from './listen-streams.js';
import { sendWebResponse, toWebRequest } from './web-standard.js';

/** Protocol 2026-07-28, through the SDK's handler. */
export class ModernHandler {
  private readonly handler: McpHttpHandler;
  /** For clients that take no stream. It drops progress and log messages. */
  private readonly jsonHandler: McpHttpHandler;
  private readonly listening: ListenStreams;
  private readonly factories = new WeakMap<Request, () => Promise<Server | McpServer>>();

  constructor(
    private readonly serverHost: ServerHost,
    streams: OpenStreams,
  ) {
    assertMethods(McpServer.prototype, '@modelcontextprotocol/server', 'McpServer', ['toolInputSchemaJson']);
    const factory = ({ requestInfo }: { requestInfo?: Request }): Promise<Server | McpServer> =>
      (this.factories.get(requestInfo as Request) as () => Promise<Server | McpServer>)();
    // The keep-alives are those of `streams`.
    this.handler = createMcpHandler(factory, { legacy: 'reject', keepAliveMs: 0 });
    // Its only warning is that it drops them.
    const logger = { warn: ignore };
    this.jsonHandler = createMcpHandler(factory, { legacy: 'reject', responseMode: 'json', logger });
    this.listening = new ListenStreams(serverHost, streams);
  }

  async handle(exchange: Exchange, connection: Connection): Promise<void> {
    const { body } = exchange.request;
    const { method, params } = isObject(body) ? body : ({} as JsonObject);
    if (method === 'subscriptions/listen') return this.listening.serve(exchange, connection, params);
    const called = method === 'tools/call' && isObject(params) ? params : undefined;
    const request = toWebRequest(exchange);
    this.factories.set(request, () => this.serverFor(connection, method, called));
    const handler = acceptedBy(exchange) === 'json' ? this.jsonHandler : this.handler;
    await sendWebResponse(
      exchange,
      await handler.fetch(request, { parsedBody: body, authInfo: connection.caller().auth }),
    );
  }

  async close(): Promise<void> {
    await Promise.all([this.handler.close(), this.jsonHandler.close(), this.listening.close()]);
  }

  private async serverFor(
    connection: Connection,
    method: unknown,
    called: JsonObject | undefined,
  ): Promise<Server | McpServer> {
    const { serverHost } = this;
    const { catalog, caller } = connection;
    const instructions = method === 'server/discover' ? await catalog.instructions(caller()) : undefined;
    const options = serverHost.serverOptions(connection, instructions);
    const binding =
      typeof called?.name === 'string'
        ? await catalog.tool(called.name, called.arguments, caller())
        : undefined;
    const tool = binding?.operation.definition;
    // The SDK compares mirrored headers only for an `McpServer`, which it asks for the tool's schema.
    const mirrored = tool && mirrorsHeaders(tool) ? tool.inputSchema : undefined;
    const product =
      mirrored || options.extensions
        ? Object.assign(new McpServer(serverHost.app.info, options), { toolInputSchemaJson: () => mirrored })
        : new Server(serverHost.app.info, options);
    serverHost.registerHandlers(product instanceof McpServer ? product.server : product, connection);
    return product;
  }
}
