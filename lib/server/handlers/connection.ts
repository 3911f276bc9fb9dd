import type { Server } from '@modelcontextprotocol/server';
import type { Arrival } from '../../call/call-events.js';
import type { Caller } from '../../call/call.types.js';
import type { Revision } from '../../protocol/revisions.js';
import type { Era } from '../../tool/tool-listing.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';
import type { CallHost } from '../inbound-call.js';

/** What an SDK server answers from: one HTTP request, or one stdio connection. */
export interface Connection {
  readonly era: Era;
  /** What the request's header names. A version that was negotiated comes first. */
  readonly revision?: Revision;
  readonly takesOnlyJson?: boolean;
  /** It was opened before the app had a task tool, and so has not offered the tasks extension. */
  readonly lacksTasks?: boolean;
  readonly catalog: EndpointCatalog;
  readonly via: Arrival['via'];
  readonly host: CallHost;
  /** The caller of the next request. */
  caller(): Caller;
  /** Notes a `resources/subscribe` or `resources/unsubscribe` of the 2025 revisions. */
  watch?(uri: string, wanted: boolean): void;
}

export function revisionOf(server: Server, connection: Connection): Revision {
  return server.getNegotiatedProtocolVersion() ?? connection.revision;
}
