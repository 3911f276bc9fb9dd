import type { Server } from '@modelcontextprotocol/server';
import type { Arrival } from '../../call/call-events.js';
import type { Caller } from '../../call/call.types.js';
import type { Revision } from '../../protocol/revisions.js';
import type { Era } from '../../protocol/tool-listing.js';
import type { CallHost } from '../inbound-call.js';

/** What an SDK server answers from: one HTTP request, or one stdio connection. */
export interface RequestSource {
  readonly era: Era;
  /** What the request's header names. A version that was negotiated comes first. */
  readonly revision?: Revision;
  readonly takesOnlyJson?: boolean;
  /** The ids of the extensions that a lasting connection was opened with. The app may have more by now. */
  readonly extensions?: readonly string[];
  readonly via: Arrival['via'];
  readonly host: CallHost;
  /** The caller of the next request. */
  caller(): Caller;
  /** Notes a `resources/subscribe` or `resources/unsubscribe` of the 2025 revisions. */
  watch?(uri: string, wanted: boolean): void;
}

export function revisionOf(server: Server, source: RequestSource): Revision {
  return server.getNegotiatedProtocolVersion() ?? source.revision;
}
