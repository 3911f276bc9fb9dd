import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type ProgressToken,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Era } from '../../../tool/tool-listing.js';
import type { Caller } from '../../../tool/tool.types.js';
import type { Peer } from '../../client-call.js';
import type { Exchange } from '../exchange.js';
import type { Session } from '../legacy/session.js';
import { toWebRequest } from '../web-standard.js';
import { ENVELOPE_KEYS, type RegularRequest } from './regular-request.js';

const TALKING = ['send', 'notify', 'log', 'elicitInput', 'requestSampling'] as const;

/** What a call on the direct path has in place of the SDK's request context. */
export interface Handover {
  /** Gives the request to the SDK, and resolves to its context for it. */
  connect(): Promise<ServerContext>;
  signal(): AbortSignal;
}

/** The client of a direct call. The SDK's context is made only if the call talks to the client. */
export class DirectPeer implements Peer {
  readonly era: Era;
  readonly progressToken?: ProgressToken;
  private context?: ServerContext;

  constructor(
    private readonly request: RegularRequest,
    private readonly exchange: Exchange,
    private readonly caller: Caller,
    private readonly session: Session | undefined,
    private readonly handover: Handover,
  ) {
    this.era = request.era;
    this.progressToken = request.progressToken;
  }

  get capabilities(): ClientCapabilities | undefined {
    return (
      this.session?.capabilities ??
      (this.request.meta?.[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined)
    );
  }

  get mcp(): ServerContext {
    return (this.context ??= this.standIn());
  }

  private standIn(): ServerContext {
    const { request, exchange, handover } = this;
    const metaWhere = (inEnvelope: boolean): object | undefined => {
      const entries = Object.entries(request.meta ?? {}).filter(
        ([key]) => ENVELOPE_KEYS.includes(key) === inEnvelope,
      );
      return entries.length > 0 ? Object.fromEntries(entries) : undefined;
    };
    const talking = TALKING.map((name) => [
      name,
      async (...args: unknown[]) =>
        ((await handover.connect()).mcpReq[name] as (...args: unknown[]) => unknown)(...args),
    ]);
    let webRequest: Request | undefined;
    return {
      sessionId: this.session?.id,
      mcpReq: {
        ...Object.fromEntries(talking),
        id: request.id,
        method: 'tools/call',
        _meta: request.era === 'legacy' ? request.meta : metaWhere(false),
        envelope: metaWhere(true),
        requestState: () => undefined,
        get signal() {
          return handover.signal();
        },
      },
      http: {
        authInfo: this.caller.auth,
        get req() {
          return (webRequest ??= toWebRequest(exchange));
        },
      },
    };
  }
}
