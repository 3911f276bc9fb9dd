import type { ServerContext } from '@modelcontextprotocol/server';
import type { JsonObject } from '../../../support/json.js';
import { toWebRequest } from '../web-standard.js';
import { type DirectRequest, ENVELOPE_KEYS } from './regular-request.js';

type Talking = 'send' | 'notify' | 'log' | 'elicitInput' | 'requestSampling';

/** What a direct call has in place of the SDK's request context. It asks for `talker` only to talk to the client. */
export function standInContext(
  { message, exchange, caller, session }: DirectRequest,
  talker: () => Promise<ServerContext>,
  signal: () => AbortSignal,
): ServerContext {
  const talking =
    (name: Talking) =>
    async (...args: unknown[]): Promise<never> =>
      Reflect.apply((await talker()).mcpReq[name], undefined, args) as Promise<never>;
  let webRequest: Request | undefined;
  return {
    sessionId: session?.id,
    mcpReq: {
      id: message.id,
      method: 'tools/call',
      _meta: message.era === 'legacy' ? message.meta : partOf(message.meta, false),
      envelope: partOf(message.meta, true),
      requestState: () => undefined,
      get signal() {
        return signal();
      },
      send: talking('send'),
      notify: talking('notify'),
      log: talking('log'),
      elicitInput: talking('elicitInput'),
      requestSampling: talking('requestSampling'),
    },
    http: {
      authInfo: caller.auth,
      get req() {
        return (webRequest ??= toWebRequest(exchange));
      },
    },
  };
}

function partOf(meta: JsonObject = {}, inEnvelope: boolean): JsonObject | undefined {
  const entries = Object.entries(meta).filter(([key]) => ENVELOPE_KEYS.includes(key) === inEnvelope);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
