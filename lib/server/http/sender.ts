import type { IncomingHttpHeaders } from 'node:http';
import { asAuthInfo } from '../../call/caller.js';
import type { Holder } from '../../support/shared-limit.js';

export interface Sender {
  readonly headers: IncomingHttpHeaders;
  readonly ip?: string;
  readonly auth?: unknown;
}

/** Names a request's sender for the fair sharing of a limit. Nothing is verified yet, so never use it for access. */
export function holderOf(request: Sender): Holder {
  const { authorization, 'x-api-key': key, 'mcp-session-id': session } = request.headers;
  // `server.actAs` replaces the header, and may give a new one for each request.
  const token = asAuthInfo(request.auth)?.token;
  return { holderNames: () => [String(token ?? authorization ?? key ?? session ?? request.ip)] };
}
