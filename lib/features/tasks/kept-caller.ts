import { types } from 'node:util';
import type { AuthInfo } from '@modelcontextprotocol/server';
import { AppCredential, credentialOf } from '../../call/app-credential.js';
import type { Caller } from '../../call/call.types.js';
import { asAuthInfo, isAdded, peek, syntheticRequest } from '../../call/caller.js';
import { Credentials, type Identities, type Identity, STORED_IDENTITY } from '../../call/identity.js';
import type { Runtime } from '../../call/runtime.js';
import { fieldsAddedTo, ID_FIELDS, isSameUser, outdateUser } from '../../call/user-fields.js';
import { attempt } from '../../support/errors.js';
import { isObject, isPlainObject, type JsonObject, toJson } from '../../support/json.js';
import { digest } from '../../support/text.js';

/** An identity as a task stores it, beside its `owner`. */
interface KeptIdentity extends Pick<Identity, 'id' | 'isCertain'> {
  /** The caller's key for each remote server that has a `perUser.key`. */
  readonly keys: Readonly<Record<string, string | undefined>>;
}

/** What a task stores of its caller. A task of version 0.2.0 has no `identity`. */
export interface KeptCaller {
  readonly auth?: Omit<AuthInfo, 'resource'> & { readonly resource?: string };
  readonly skipGuards?: boolean;
  readonly identity?: KeptIdentity;
  /** The caller had a credential from `server.actAs`, and its job gets a new one. */
  readonly actsAs?: { readonly addedToUser: readonly string[] };
  /** The headers, the parameters of the URL, and what the app has put on the request. */
  readonly request: JsonObject;
  readonly gaps?: Gaps;
}

/** Copies a caller for a task, without its credentials. `wanted` names the exceptions, in lower case. */
export function keepCaller(caller: Caller, identity: KeptIdentity, wanted: readonly string[]): KeptCaller {
  const { auth, skipGuards } = caller;
  const credential = credentialOf(caller);
  const keep = credential ? wanted.filter((name) => !credential.covers(name)) : wanted;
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
      // The job's guards run again, and may read the session that the credential has opened.
      if (name === 'session' && credential) added.session = values.asJson(value, path);
      else if (name !== 'auth') added[name] = values.ofProperty(request, path);
      // This `request.auth` is not the caller's token. It is another one, or claims from a middleware such as `express-jwt`.
      else if (value !== auth)
        added.auth = withoutToken(asAuthInfo(value), path) ?? values.ofProperty(request, path);
    }
    return added;
  };

  const headers: JsonObject = {};
  let host: unknown;
  for (const [sent, value] of Object.entries((given.headers ?? {}) as JsonObject)) {
    const name = sent.toLowerCase();
    if (name === 'host') host = value;
    else if (name === ':authority') host ??= value;
    else if (name !== '__proto__' && !credential?.covers(name)) headers[name] = value;
  }
  // `Object.assign`, since a spread that further members follow takes microseconds on Node 20.
  const request = Object.assign(additionsTo(given, ['request']), {
    // A route tool needs `params`, `hostname` and the header `host` to reach its route.
    params: given.params,
    hostname: given.hostname,
    query: isObject(given.query) ? values.ofFields(given.query, ['request', 'query']) : undefined,
    headers: { host, ...values.ofFields(headers, ['request', 'headers']) },
    // On Fastify, Nest's middleware gets Node's own request, so its additions are on `raw`.
    raw: isObject(given.raw) ? additionsTo(given.raw, ['request', 'raw']) : undefined,
  });
  const kept = withoutToken(auth, ['auth']);
  const { gaps } = values;
  return {
    auth: kept,
    skipGuards,
    identity,
    actsAs: credential && { addedToUser: fieldsAddedTo(peek(given, 'user')) },
    request,
    gaps: gaps.missing.length + gaps.dates.length > 0 ? gaps : undefined,
  };
}

/** Rebuilds a task's caller, for its job. `stored` must have come from JSON, and becomes part of the result. */
export function restoreCaller(
  { caller: stored, owner }: { caller: KeptCaller; owner: string },
  { identities, actAs }: Pick<Runtime, 'identities' | 'actAs'>,
): Caller {
  const { auth: kept, skipGuards, identity, actsAs, request: parts, gaps } = stored;
  const resource = kept?.resource && URL.canParse(kept.resource) ? new URL(kept.resource) : undefined;
  let auth: AuthInfo | undefined = kept && { ...kept, resource };
  if (auth && actsAs && actAs) auth = new AppCredential(actAs, auth).auth;
  const request = syntheticRequest({ auth, ...parts, ...(actsAs && { isAuthenticated }) });
  if (actsAs) outdateUser(request, actsAs.addedToUser);
  if (isObject(parts.raw)) parts.raw.headers = parts.headers;
  if (gaps) restoreGaps({ request, auth }, gaps);
  const caller = { auth, skipGuards, request };
  Object.assign(request, { [STORED_IDENTITY]: jobIdentity(caller, identities, owner, identity) });
  return caller;
}

/** Passport's middleware gives every request this method, and a job passes no middleware. */
function isAuthenticated(this: { user?: unknown }): boolean {
  return Boolean(this.user);
}

/** Runs the identity rules now, while they have the whole request to read. */
export function keepIdentity(identity: Identity, { keyedServers }: Identities): KeptIdentity {
  const keys = keyedServers.map((server) => [server, identity.keyFor(server)]);
  return { id: identity.id, isCertain: identity.isCertain, keys: Object.fromEntries(keys) };
}

/**
 * Says who a job's caller is. A rule such as `server.identify` sees only the kept part of the request here, and could
 * give many users the same name. So a job has the stored identity, and the rules run only to notice that the job's
 * code has changed the caller. After such a change, a rule's answer counts only if it equals the stored one.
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

/** The keys that lead from a caller to a value, such as `['request', 'tenant', 'id']`. */
type Path = readonly string[];

/** What was lost when a caller was turned into JSON. */
interface Gaps {
  /** Where a value was left out. */
  readonly missing: Path[];
  /** Where a `Date` has become a string. */
  readonly dates: Path[];
}

/** Copies what the app has put on a request, for a job, and notes what it has to leave out. */
class KeptValues {
  readonly gaps: Gaps = { missing: [], dates: [] };

  constructor(private readonly credentials: Credentials) {}

  /** A property of the request. The user, and any that `keep` names, need not be plain data. */
  ofProperty(request: JsonObject, path: Path): unknown {
    const name = path.at(-1) as string;
    let value: unknown;
    try {
      value = request[name];
    } catch {
      return this.leaveOut(path);
    }
    if (this.credentials.isKept(name)) return this.json(value, path);
    if (this.credentials.isSecretProperty(name)) return this.leaveOut(path);
    if (name === 'user' || name === 'auth') return this.asJson(value, path);
    return this.copy(value, path, []);
  }

  /** Headers or a query. A field that is named like a credential is simply absent, as it is for a caller without one. */
  ofFields(fields: JsonObject, path: Path): JsonObject {
    const { credentials } = this;
    const kept = Object.entries(fields).filter(([name]) => !credentials.isSecretField(name));
    return Object.fromEntries(
      kept.map(([name, value]) => [
        name,
        credentials.isKept(name) ? value : this.copy(value, [...path, name], []),
      ]),
    );
  }

  /** For a user or a token's claims, which may be a class instance. Its id fields get a looser check for credentials. */
  asJson(value: unknown, path: Path): unknown {
    const json = this.json(value, path);
    if (!isPlainObject(json)) return this.copy(json, path, []);
    const field = ([key, item]: [string, unknown]): [string, unknown] => [
      key,
      ID_FIELDS.includes(key) && !this.credentials.areInId(String(item))
        ? item
        : this.copy(item, [...path, key], []),
    ];
    return Object.fromEntries(Object.entries(json).map(field));
  }

  private json(value: unknown, path: Path): unknown {
    if (value === undefined) return undefined;
    const json = typeof value === 'function' ? undefined : attempt(() => toJson(value));
    return json === undefined ? this.leaveOut(path) : json;
  }

  private copy(value: unknown, path: Path, ancestors: unknown[]): unknown {
    if (this.credentials.areIn(value) || ancestors.includes(value)) return this.leaveOut(path);
    if (value === undefined || value === null || typeof value === 'string' || typeof value === 'boolean')
      return value;
    if (Number.isFinite(value)) return value;
    if (types.isDate(value)) return (this.gaps.dates.push(path), value);
    const within = [...ancestors, value];
    if (Array.isArray(value)) {
      const before = this.gaps.missing.length;
      const items = value.map((item, index) => this.copy(item, [...path, String(index)], within));
      // Leave out the whole array if an item is missing, since a loop over it might skip the hole in silence.
      const hasHole = this.gaps.missing.slice(before).some((gap) => gap.length === path.length + 1);
      return hasHole ? this.leaveOut(path) : items;
    }
    if (!isPlainObject(value)) return this.leaveOut(path);
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.copy(item, [...path, key], within)]),
    );
  }

  private leaveOut(path: Path): undefined {
    this.gaps.missing.push(path);
    return undefined;
  }
}

/** Restores dates, and makes a missing value throw when read: a query for the tenant `undefined` may find all tenants' rows. */
function restoreGaps(caller: object, { missing, dates }: Gaps): void {
  const at = (path: Path, change: (holder: JsonObject, key: string) => void): void => {
    const holder = path
      .slice(0, -1)
      .reduce<unknown>((parent, key) => Object.getOwnPropertyDescriptor(parent ?? {}, key)?.value, caller);
    if (typeof holder === 'object' && holder !== null) change(holder as JsonObject, path.at(-1) as string);
  };
  for (const path of dates) at(path, (holder, key) => (holder[key] = new Date(holder[key] as string)));
  for (const path of missing) at(path, (holder, key) => Object.defineProperty(holder, key, missingAt(path)));
}

function missingAt(path: Path): PropertyDescriptor {
  const name =
    path[0] === 'auth'
      ? 'authorization'
      : path[['raw', 'headers', 'query'].includes(path[1] as string) ? 2 : 1];
  return {
    configurable: true,
    enumerable: false,
    get: () => {
      throw new Error(
        `${path.join('.')} was not kept for this job, because it holds a credential or is not plain data. To store it with the task as JSON, set tasks: { keep: ['${name}'] }. Otherwise put what the job needs on the request as plain data, such as an id.`,
      );
    },
    set(this: object, value: unknown) {
      Object.defineProperty(this, path.at(-1) as string, {
        value,
        writable: true,
        enumerable: true,
        configurable: true,
      });
    },
  };
}
