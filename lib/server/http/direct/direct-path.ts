import { SERVER_INFO_META_KEY } from '@modelcontextprotocol/server';
import type { Caller } from '../../../call/call.types.js';
import type { ToolCallback } from '../../../tool/tool.types.js';
import type { EndpointCatalog } from '../../endpoint-catalog.js';
import type { Revision } from '../../older-revisions.js';
import { mirrorsHeaders } from '../../served-tool.js';
import type { ServerHost } from '../../server-host.js';
import type { Exchange } from '../exchange.js';
import { Session } from '../legacy/session.js';
import { DirectCall, type DirectHost } from './direct-call.js';
import { ListBody } from './list-body.js';
import { type DirectRequest, RegularRequests } from './regular-request.js';

/**
 * Answers regular `tools/call` and `tools/list` requests in one write, without the SDK's plumbing for each
 * request, which costs several times the call. It comes after the same gate, asks the same `EndpointCatalog` and
 * makes the same `InboundCall`.
 */
export class DirectPath {
  private readonly regular = new RegularRequests();
  private readonly lists = new Map<Revision, { tools: readonly ToolCallback[]; body: Promise<ListBody> }>();
  private readonly host: DirectHost;

  constructor(
    private readonly serverHost: ServerHost,
    private readonly catalog: EndpointCatalog,
    viaSdk: DirectHost['viaSdk'],
  ) {
    this.host = {
      calls: serverHost,
      stamp: { [SERVER_INFO_META_KEY]: serverHost.app.info },
      viaSdk,
    };
  }

  /** `undefined` for a request that is not regular. */
  answer(exchange: Exchange, caller: Caller): Promise<void> | undefined {
    const message = this.regular.read(exchange);
    if (!message) return undefined;
    const sessionId = message.era === 'legacy' ? exchange.header('mcp-session-id') : undefined;
    const session =
      sessionId === undefined
        ? undefined
        : Session.read(sessionId, exchange.identity, this.serverHost.replicas);
    if (sessionId !== undefined && !session) return undefined;
    const revision = session?.version ?? exchange.header('mcp-protocol-version');
    const request = { message, exchange, caller, session, revision };
    return message.name === undefined ? this.list(request) : this.call(request, message.name);
  }

  private async list({ message: { era, id }, exchange, caller, revision }: DirectRequest): Promise<void> {
    const tools = await this.catalog.toolList(caller);
    let list = this.lists.get(revision);
    if (list?.tools !== tools) {
      const modern = era === 'modern' && {
        resultType: 'complete',
        ttlMs: 0,
        cacheScope: 'private',
        _meta: this.host.stamp,
      };
      list = { tools, body: ListBody.of(tools, era, revision, { ...modern }) };
      this.lists.set(revision, list);
    }
    return (await list.body).send(exchange, id);
  }

  private async call(request: DirectRequest, name: string): Promise<void> {
    const { message, exchange, caller } = request;
    const target = await this.catalog.target(name, message.args, caller);
    if (!target || (message.era === 'modern' && mirrorsHeaders(target.binding.operation.definition))) {
      return this.host.viaSdk(exchange, caller);
    }
    return new DirectCall(request, this.host).run(target);
  }
}
