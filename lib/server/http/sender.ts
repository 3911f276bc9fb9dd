import type { IncomingHttpHeaders } from 'node:http';
import type { Holder } from '../../support/shared-limit.js';

export interface Sender {
  readonly headers: IncomingHttpHeaders;
  readonly ip?: string;
}

/** Names a request's sender for the fair sharing of a limit. Nothing is verified yet, so never use it for access. */
export function holderOf(request: Sender): Holder {
  const { authorization, 'x-api-key': key, 'mcp-session-id': session } = request.headers;
  return { holderNames: () => [String(authorization ?? key ?? session ?? request.ip)] };
}
