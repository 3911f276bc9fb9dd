import { INTERNAL_ERROR, type RequestId, SERVER_INFO_META_KEY } from '@modelcontextprotocol/server';
import type { Caller } from '../../../call/call.types.js';
import type { Revision } from '../../../protocol/revisions.js';
import { messageOf } from '../../../support/errors.js';
import { mapInTurns } from '../../../support/event-loop.js';
import type { ToolCallback } from '../../../tool/tool.types.js';
import type { EndpointCatalog } from '../../endpoint-catalog.js';
import type { ServerHost } from '../../server-host.js';
import { mirrorsHeaders, servedTool } from '../../tool.handlers.js';
import { type Exchange, sendAnswer } from '../exchange.js';
import type { SessionSettings } from '../legacy/session-settings.js';
import { Session } from '../legacy/session.js';
import { DirectCall, type DirectHost } from './direct-call.js';
import { type DirectRequest, RegularRequests } from './regular-request.js';
import { Tracing } from './tracing.js';

/**
 * Answers regular `tools/call` and `tools/list` requests without making an SDK server for each, which costs several
 * times as much as the call. It comes after the same gate as the SDK's path, asks the same `EndpointCatalog` and makes
 * the same `InboundCall`. It may hand a request over to the SDK, but never once the tool has started.
 */
export class DirectPath {
  private readonly regular = new RegularRequests();
  /** The last `tools/list` response for each revision. It is valid while the catalog gives the same array. */
  private readonly lists = new Map<Revision, { tools: readonly ToolCallback[]; body: Promise<ListBody> }>();
  private readonly host: DirectHost;

  constructor(
    private readonly serverHost: ServerHost,
    private readonly catalog: EndpointCatalog,
    settings: SessionSettings,
    private readonly viaSdk: (exchange: Exchange, caller: Caller) => Promise<void>,
  ) {
    const { info, openTelemetry } = serverHost.app;
    const tracing = openTelemetry ? new Tracing(info) : undefined;
    this.host = { serverHost, catalog, settings, serverMeta: { [SERVER_INFO_META_KEY]: info }, tracing };
  }

  /** Answers a request, or returns `undefined` if it is not regular and has to go to the SDK. */
  answer(exchange: Exchange, caller: Caller): Promise<void> | undefined {
    const message = this.regular.read(exchange);
    if (!message) return undefined;
    const sessionId = message.era === 'legacy' ? exchange.header('mcp-session-id') : undefined;
    const { replicas } = this.serverHost;
    const session =
      sessionId === undefined ? undefined : Session.read(sessionId, exchange.identity, replicas);
    if (sessionId !== undefined && !session) return undefined;
    const revision = session?.version ?? exchange.header('mcp-protocol-version');
    const request = { message, exchange, caller, session, revision };
    return message.name === undefined ? this.list(request) : this.call(request, message.name);
  }

  private async list(request: DirectRequest): Promise<void> {
    const span = this.host.tracing?.receive(request);
    try {
      const body = await (span ? span.run(() => this.listBody(request)) : this.listBody(request));
      span?.end({ type: 'result', result: {} });
      return body.send(request.exchange, request.message.id);
    } catch (cause) {
      span?.end({ type: 'error', error: { code: INTERNAL_ERROR, message: messageOf(cause) }, cause });
      throw cause;
    }
  }

  private async listBody({ message: { era }, caller, revision }: DirectRequest): Promise<ListBody> {
    const tools = await this.catalog.toolList(caller);
    let list = this.lists.get(revision);
    if (list?.tools !== tools) {
      const modern = era === 'modern' && {
        resultType: 'complete',
        ttlMs: 0,
        cacheScope: 'private',
        _meta: this.host.serverMeta,
      };
      const entryOf = (tool: ToolCallback): object => servedTool(tool, era, revision, this.catalog.listers);
      list = { tools, body: ListBody.of(tools, entryOf, { ...modern }) };
      this.lists.set(revision, list);
    }
    return list.body;
  }

  private async call(request: DirectRequest, name: string): Promise<void> {
    const { message, exchange, caller } = request;
    const target = await this.catalog.target(name, message.args, caller);
    // Only the SDK's path reports an unknown tool, and compares mirrored headers with the arguments.
    if (!target || (message.era === 'modern' && mirrorsHeaders(target.binding.operation.definition))) {
      return this.viaSdk(exchange, caller);
    }
    await new DirectCall(request, target, this.host).run();
  }
}

/** The space at the start of a buffer for the part of the response that has the request's id. */
const HEAD_BYTES = 128;
const MAX_SPARES = 16;

/** The `tools/list` response, serialized once. Requests write their id into reused copies, since allocating is slow. */
class ListBody {
  private readonly spares: Buffer[] = [];

  private constructor(private readonly tail: Buffer) {}

  /** `rest` is what the result has besides the tools. */
  static async of(
    tools: readonly ToolCallback[],
    entryOf: (tool: ToolCallback) => object,
    rest: object,
  ): Promise<ListBody> {
    let count = 0;
    const entries = await mapInTurns(tools, (tool) =>
      Buffer.from(`${count++ > 0 ? ',' : ''}${JSON.stringify(entryOf(tool))}`),
    );
    const empty = JSON.stringify({ tools: [], ...rest });
    const [before, after] = [empty.slice(0, empty.indexOf(']')), `${empty.slice(empty.indexOf(']'))}}`];
    return new ListBody(Buffer.concat([Buffer.from(before), ...entries, Buffer.from(after)]));
  }

  send(exchange: Exchange, id: RequestId): PromiseLike<void> | void {
    const { tail, spares } = this;
    const head = Buffer.from(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`);
    if (head.length > HEAD_BYTES) return sendAnswer(exchange, Buffer.concat([head, tail]));

    const copy = spares.pop() ?? Buffer.concat([Buffer.alloc(HEAD_BYTES), tail]);
    const body = copy.subarray(HEAD_BYTES - head.length);
    head.copy(body);
    exchange.onClose(() => spares.length < MAX_SPARES && spares.push(copy));
    return sendAnswer(exchange, body);
  }
}
