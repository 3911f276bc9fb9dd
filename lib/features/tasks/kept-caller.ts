import type { AuthInfo } from '@modelcontextprotocol/server';
import type { Caller } from '../../call/call.types.js';
import { asAuthInfo, isAdded, isSameUser, peek, syntheticRequest } from '../../call/caller.js';
import { Credentials, type Identities, type Identity, STORED_IDENTITY } from '../../call/identity.js';
import { isObject, type JsonObject, toJson } from '../../support/json.js';
import { digest } from '../../support/text.js';
import { type Gaps, KeptValues, restoreGaps } from './kept-values.js';

/** An identity as a task stores it, beside its `owner`. */
interface KeptIdentity extends Pick<Identity, 'id' | 'isCertain'> {
  /** For the servers that have a `perUser.key`. */
  readonly keys: Readonly<Record<string, string | undefined>>;
}

/** What a task stores of its caller. A task of version 0.2.0 has no `identity` and no `gaps`. */
export interface KeptCaller {
  readonly auth?: Omit<AuthInfo, 'resource'> & { readonly resource?: string };
  readonly skipGuards?: boolean;
  readonly identity?: KeptIdentity;
  /** The headers, the parameters of the URL, and what the app has put on the request. */
  readonly request: JsonObject;
  readonly gaps?: Gaps;
}

/** `keep` has the names of headers and of properties of the request, in lower case. */
export function keepCaller(caller: Caller, identity: KeptIdentity, keep: readonly string[]): KeptCaller {
  const { auth, skipGuards } = caller;
  const given = (caller.request ?? {}) as JsonObject;
  const credentials = new Credentials(caller, keep);
  const values = new KeptValues(credentials);
  const withoutToken = (info: AuthInfo | undefined, place: string[]): KeptCaller['auth'] =>
    info && {
      ...info,
      token: keep.includes('authorization') ? info.token : '',
      resource: info.resource?.toString(),
      extra: values.asJson(info.extra, [...place, 'extra']) as JsonObject | undefined,
    };
  const additionsTo = (request: JsonObject, place: string[]): JsonObject => {
    const added: JsonObject = {};
    for (const name of Object.getOwnPropertyNames(request).filter((own) => isAdded(request, own))) {
      const path = [...place, name];
      const value = peek(request, name);
      if (name !== 'auth') added[name] = values.ofProperty(request, path);
      // The claims that a middleware such as `express-jwt` has left, or another token than the caller's.
      else if (value !== auth)
        added.auth = withoutToken(asAuthInfo(value), path) ?? values.ofProperty(request, path);
    }
    return added;
  };

  const sent = Object.entries((given.headers ?? {}) as JsonObject);
  const {
    host,
    ':authority': authority,
    ...headers
  } = Object.fromEntries(sent.map(([name, value]) => [name.toLowerCase(), value]));
  const request = {
    ...additionsTo(given, ['request']),
    // With the header `host`, they lead a route tool to its route.
    params: given.params,
    hostname: given.hostname,
    query: isObject(given.query) ? values.ofFields(given.query, ['request', 'query']) : undefined,
    headers: { host: host ?? authority, ...values.ofFields(headers, ['request', 'headers']) },
    // On Fastify, Nest's middleware gets Node's request.
    raw: isObject(given.raw) ? additionsTo(given.raw, ['request', 'raw']) : undefined,
  };
  return { auth: withoutToken(auth, ['auth']), skipGuards, identity, request, gaps: values.gaps };
}

/** The caller of a worker's call. */
export function restoreCaller(
  { caller: stored, owner }: { caller: KeptCaller; owner: string },
  identities: Identities,
): Caller {
  const { auth: kept, skipGuards, identity, request: parts, gaps } = toJson(stored) as KeptCaller;
  const resource = kept?.resource && URL.canParse(kept.resource) ? new URL(kept.resource) : undefined;
  const auth = kept && { ...kept, resource };
  const request = syntheticRequest({ auth, ...parts });
  if (isObject(parts.raw)) parts.raw.headers = parts.headers;
  if (gaps) restoreGaps({ request, auth }, gaps);
  const caller = { auth, skipGuards, request };
  Object.assign(request, { [STORED_IDENTITY]: jobIdentity(caller, identities, owner, identity) });
  return caller;
}

export function keepIdentity(identity: Identity, { keyedServers }: Identities): KeptIdentity {
  const keys = keyedServers.map((server) => [server, identity.keyFor(server)]);
  return { id: identity.id, isCertain: identity.isCertain, keys: Object.fromEntries(keys) };
}

/**
 * Says who a job's caller is. A rule that reads only the kept part of a request could give many users one name. So a
 * job has the identity that was stored, or none once its code has put another caller in that place. The rules are
 * asked only to notice such a change.
 */
function jobIdentity(
  restored: Caller,
  ownRules: Identities,
  owner: string,
  kept: KeptIdentity | undefined,
): (caller: Caller, identities: Identities) => Identity {
  const first = ownRules.workOut(restored, true);
  const user = peek(restored.request, 'user');
  const atStart = { keys: keepIdentity(first, ownRules).keys, user: isObject(user) ? { ...user } : user };

  return (caller, identities) => {
    const found = identities.workOut(caller, true);
    const isUnchanged =
      kept &&
      found.name === first.name &&
      isSameUser(atStart.user, peek(caller.request, 'user') ?? atStart.user);
    const known = isUnchanged ? kept : found.owner === owner ? found : undefined;
    return {
      id: known?.id,
      name: known ? owner : '',
      owner: known ? owner : digest(''),
      isCertain: known?.isCertain ?? false,
      keyFor: (server) => {
        if (!identities.keyedServers.includes(server)) return known?.isCertain ? owner : undefined;
        const [key, stored] = [found.keyFor(server), kept?.keys[server]];
        return key === stored || (isUnchanged && key === atStart.keys[server]) ? stored : undefined;
      },
    };
  };
}
