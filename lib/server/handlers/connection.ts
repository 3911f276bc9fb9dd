import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequiredResult,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Binding } from '../../call/call-chain.js';
import type { Caller } from '../../call/call.types.js';
import { watchSignal } from '../../support/waiting.js';
import type { Era } from '../../tool/tool-listing.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';
import { InboundCall } from '../inbound-call.js';
import type { ElicitationState } from '../questions/elicitation-state.js';

export type Resume = (mcp: ServerContext) => Promise<CallToolResult | InputRequiredResult>;

/** What an SDK server answers from: one HTTP request, or one stdio connection. */
export interface Connection {
  readonly era: Era;
  readonly catalog: EndpointCatalog;
  readonly elicitation: ElicitationState;
  /** The caller of the next request. */
  caller(): Caller;
  /** Notes a `resources/subscribe` or `resources/unsubscribe` of the 2025 revisions. */
  watch?(uri: string, wanted: boolean): void;
  /** The call that this request has started already, on the direct path. */
  resume?: Resume;
}

/** A request that the SDK has dispatched. */
export class Dispatched {
  readonly caller: Caller;

  constructor(
    private readonly server: Server,
    private readonly connection: Connection,
    private readonly mcp: ServerContext,
  ) {
    this.caller = connection.caller();
  }

  /** Starts an operation for it. Rejects only if the request cannot be taken up. */
  async start<Result>(binding: Binding<Result>, args: unknown): Promise<InboundCall<Result>> {
    const { server, mcp } = this;
    const { era, elicitation } = this.connection;
    const { envelope, signal, _meta } = mcp.mcpReq;
    const state = era === 'modern' ? await elicitation.resume(binding.operation, args, mcp) : undefined;
    const declared = (envelope as Record<string, ClientCapabilities> | undefined)?.[
      CLIENT_CAPABILITIES_META_KEY
    ];
    const capabilities = era === 'modern' ? declared : server.getClientCapabilities();
    const peer = { era, capabilities, progressToken: _meta?.progressToken, state, mcp };
    const started = new InboundCall(binding, args, this.caller, peer, elicitation);
    watchSignal(signal, () => started.call.cancel(signal.reason));
    return started;
  }
}
