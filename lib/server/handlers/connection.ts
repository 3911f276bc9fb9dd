import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequiredResult,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Binding } from '../../tool/operation.js';
import type { Era } from '../../tool/tool-listing.js';
import type { Caller } from '../../tool/tool.types.js';
import { watchSignal } from '../../tool/waiting.js';
import { ClientCall } from '../client-call.js';
import type { Offering } from '../offering.js';
import type { Rounds } from '../rounds.js';

export type Resume = (mcp: ServerContext) => Promise<CallToolResult | InputRequiredResult>;

/** What an SDK server answers from: one HTTP request, or one stdio connection. */
export interface Connection {
  readonly era: Era;
  readonly offering: Offering;
  readonly rounds: Rounds;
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
  async start<Result>(binding: Binding<Result>, args: unknown): Promise<ClientCall<Result>> {
    const { server, mcp } = this;
    const { era, rounds } = this.connection;
    const { envelope, signal, _meta } = mcp.mcpReq;
    const state = era === 'modern' ? await rounds.resume(binding.operation, args, mcp) : undefined;
    const declared = (envelope as Record<string, ClientCapabilities> | undefined)?.[
      CLIENT_CAPABILITIES_META_KEY
    ];
    const capabilities = era === 'modern' ? declared : server.getClientCapabilities();
    const peer = { era, capabilities, progressToken: _meta?.progressToken, state, mcp };
    const started = new ClientCall(binding, args, this.caller, peer, rounds);
    watchSignal(signal, () => started.call.cancel(signal.reason));
    return started;
  }
}
