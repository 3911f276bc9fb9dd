import type { AuthInfo } from '@modelcontextprotocol/server';
import type { Caller } from '../call/call.types.js';
import { asAuthInfo, TASK_OWNER } from '../call/identity.js';
import { standInRequest } from '../call/stand-in-request.js';
import type { JsonObject } from '../support/json.js';

/** What a task stores of its caller. */
export interface KeptCaller {
  readonly auth?: Omit<AuthInfo, 'resource'> & { readonly resource?: string };
  readonly skipGuards?: boolean;
  readonly request: {
    readonly user?: unknown;
    /** The claims that a middleware such as `express-jwt` has left. */
    readonly auth?: unknown;
    /** With `host`, they lead a route tool to its route. */
    readonly params?: unknown;
    readonly headers: JsonObject;
  };
}

/** `keep` has the names of headers, in lower case. */
export function keepCaller({ request, auth, skipGuards }: Caller, keep: readonly string[]): KeptCaller {
  const {
    user,
    auth: claims,
    params,
    headers = {},
  } = (request ?? {}) as Record<string, JsonObject | undefined>;
  const kept: JsonObject = { host: headers.host ?? headers[':authority'] };
  for (const name in headers) if (keep.includes(name.toLowerCase())) kept[name.toLowerCase()] = headers[name];
  const withoutToken = (info: AuthInfo | undefined): KeptCaller['auth'] =>
    info && {
      ...info,
      token: keep.includes('authorization') ? info.token : '',
      resource: info.resource?.toString(),
    };
  const own = claims === auth ? undefined : (withoutToken(asAuthInfo(claims)) ?? claims);
  return { auth: withoutToken(auth), skipGuards, request: { user, auth: own, params, headers: kept } };
}

/** The caller of a worker's call. `owner` is the digest of its identity. */
export function restoreCaller({ auth: kept, skipGuards, request }: KeptCaller, owner: string): Caller {
  const resource = kept?.resource && URL.canParse(kept.resource) ? new URL(kept.resource) : undefined;
  const auth = kept && { ...kept, resource };
  return { auth, skipGuards, request: standInRequest({ auth, ...request, [TASK_OWNER]: owner }) };
}
