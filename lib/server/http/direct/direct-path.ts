import {
  type CallToolResult,
  isInputRequiredResult,
  SERVER_INFO_META_KEY,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Call } from '../../../tool/call.js';
import { type Era, listedTool } from '../../../tool/tool-listing.js';
import type { Caller, ToolCallback } from '../../../tool/tool.types.js';
import { ClientCall, toolAnswer } from '../../client-call.js';
import type { Resume } from '../../handlers/tool.handlers.js';
import type { Offering } from '../../offering.js';
import type { Serving } from '../../serving.js';
import type { Exchange } from '../exchange.js';
import { Session } from '../legacy/session.js';
import { mirrorsHeaders } from '../modern.handler.js';
import { DirectPeer } from './direct-peer.js';
import { type RegularRequest, RegularRequests } from './regular-request.js';

type ViaSdk = (exchange: Exchange, caller: Caller, resume?: Resume) => Promise<void>;

/**
 * Answers regular `tools/call` and `tools/list` requests in one write, without the SDK's plumbing for each
 * request, which costs several times the call. It comes after the same gate, asks the same `Offering` and
 * makes the same `ClientCall`. A call that turns out to need the client is handed to the SDK as it runs.
 */
export class DirectPath {
  private readonly regular = new RegularRequests();
  private readonly lists: Partial<Record<Era, { tools: readonly ToolCallback[]; json: Buffer }>> = {};
  private readonly stamp: object;

  constructor(
    private readonly serving: Serving,
    private readonly offering: Offering,
    private readonly viaSdk: ViaSdk,
  ) {
    this.stamp = { [SERVER_INFO_META_KEY]: serving.app.info };
  }

  /** `undefined` for a request that is not regular. */
  answer(exchange: Exchange, caller: Caller): Promise<void> | undefined {
    const request = this.regular.read(exchange);
    if (!request) return undefined;
    const sessionId = request.era === 'legacy' ? exchange.header('mcp-session-id') : undefined;
    const session = sessionId === undefined ? undefined : Session.read(sessionId, caller, this.serving.relay);
    if (sessionId !== undefined && !session) return undefined;
    return request.name === undefined
      ? this.list(exchange, request, caller)
      : this.call(exchange, request, caller, session);
  }

  private async list(exchange: Exchange, { era, id }: RegularRequest, caller: Caller): Promise<void> {
    const tools = await this.offering.tools(caller);
    let list = this.lists[era];
    if (list?.tools !== tools) {
      const modern = era === 'modern' && {
        resultType: 'complete',
        ttlMs: 0,
        cacheScope: 'private',
        _meta: this.stamp,
      };
      const result = { tools: tools.map((tool) => listedTool(tool, era)), ...modern };
      list = this.lists[era] = { tools, json: Buffer.from(`${JSON.stringify(result)}}`) };
    }
    return exchange.send(
      200,
      Buffer.concat([Buffer.from(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`), list.json]),
    );
  }

  private async call(
    exchange: Exchange,
    request: RegularRequest,
    caller: Caller,
    session?: Session,
  ): Promise<void> {
    const { era, id, name = '', args } = request;
    const binding = await this.offering.tool(name, caller);
    if (!binding || (era === 'modern' && mirrorsHeaders(binding.operation.definition)))
      return this.viaSdk(exchange, caller);

    return new Promise((resolve) => {
      let context: Promise<ServerContext> | undefined;
      const connect = (): Promise<ServerContext> =>
        (context ??= new Promise((connected) => {
          resolve(this.viaSdk(exchange, caller, (mcp) => (connected(mcp), answer)));
        }));
      const peer = new DirectPeer(request, exchange, caller, session, { connect, signal: () => call.signal });
      const started = new ClientCall(binding, args, caller, peer, this.serving.rounds);
      const call: Call = started.call;
      const answer = toolAnswer(started.outcome, binding.operation.definition, era);

      let cancelled = false;
      const unlisten = session?.on('cancel', id, () => ((cancelled = true), call.cancel()));
      exchange.onClose(() => (unlisten?.(), call.cancel()));
      void answer.then((result) => {
        if (context || isInputRequiredResult(result)) void connect();
        else if (cancelled) resolve(exchange.openStream().end());
        else
          resolve(
            exchange.send(200, JSON.stringify({ jsonrpc: '2.0', id, result: this.stamped(result, era) })),
          );
      });
    });
  }

  private stamped(result: CallToolResult, era: Era): object {
    if (era === 'legacy') return result;
    const { content, structuredContent, isError, _meta } = result;
    return {
      content,
      structuredContent,
      isError,
      resultType: 'complete',
      _meta: _meta ? { ...this.stamp, ..._meta } : this.stamp,
    };
  }
}
