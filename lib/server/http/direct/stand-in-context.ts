import type { ServerContext } from '@modelcontextprotocol/server';
import { toWebRequest } from '../web-standard.js';
import { type DirectRequest, ENVELOPE_KEYS } from './regular-request.js';

const TALKING = ['send', 'notify', 'log', 'elicitInput', 'requestSampling'] as const;

/** What a direct call has in place of the SDK's request context. It gets the real one only to talk to the client. */
export function standInContext(
  { message, exchange, caller, session }: DirectRequest,
  realContext: () => Promise<ServerContext>,
  signal: () => AbortSignal,
): ServerContext {
  const metaWhere = (inEnvelope: boolean): object | undefined => {
    const entries = Object.entries(message.meta ?? {}).filter(
      ([key]) => ENVELOPE_KEYS.includes(key) === inEnvelope,
    );
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  };
  const talking = TALKING.map((name) => [
    name,
    async (...args: unknown[]) =>
      ((await realContext()).mcpReq[name] as (...args: unknown[]) => unknown)(...args),
  ]);
  let webRequest: Request | undefined;
  return {
    sessionId: session?.id,
    mcpReq: {
      ...Object.fromEntries(talking),
      id: message.id,
      method: 'tools/call',
      _meta: message.era === 'legacy' ? message.meta : metaWhere(false),
      envelope: metaWhere(true),
      requestState: () => undefined,
      get signal() {
        return signal();
      },
    },
    http: {
      authInfo: caller.auth,
      get req() {
        return (webRequest ??= toWebRequest(exchange));
      },
    },
  };
}
