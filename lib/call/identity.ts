import { inspect } from 'node:util';
import { messageOf } from '../support/errors.js';
import { isObject, type JsonObject, toJson, toJsonText } from '../support/json.js';
import type { Log } from '../support/log.js';
import { digest, quote } from '../support/text.js';
import { ignore } from '../support/waiting.js';
import type { Caller } from './call.types.js';

/** Where apps keep the id of a user, the likeliest first. */
export const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/** Names a caller. `undefined`, or a throw, means that the caller has no identity. */
export type Identify = (caller: Caller) => string | number | null | undefined;

/** Who a caller is. `Identities.of` is the only place where that is worked out. */
export interface Identity {
  /** The `callerId`. It is never a credential. */
  readonly id: string | undefined;
  /** Tells callers apart, and is `''` for one with no identity. It may hold a credential, so it stays in the process. */
  readonly name: string;
  /** The digest of `name`, to which questions and tasks belong. */
  readonly owner: string;
  /** It comes from `server.identify` or from a token's subject, and not from a guess about `request.user`. */
  readonly isCertain: boolean;
  /** The digest that picks the caller's connection to a `perUser` server. Without one, the caller has none. */
  keyFor(server: string): string | undefined;
}

/** An identity as a task stores it, beside its `owner`. */
export interface KeptIdentity extends Pick<Identity, 'id' | 'isCertain'> {
  /** For the servers that have a `perUser.key`. */
  readonly keys: Readonly<Record<string, string | undefined>>;
}

/** Whom a job runs for. A task of version 0.2.0 has only its owner. */
interface JobCaller {
  readonly owner: string;
  readonly kept?: KeptIdentity;
  readonly auth: Caller['auth'];
}

/** On a job's request. It is enumerable, so a copy of the request has it too. */
const JOB_CALLER = Symbol.for('nestjs-mcp-tools.job-caller');
/** On a job's request, and on no copy of it. */
const IS_ORIGINAL = Symbol.for('nestjs-mcp-tools.job-request');

type JobRequest = { [JOB_CALLER]?: JobCaller; [IS_ORIGINAL]?: true };

/** Gives `''` for a caller that it cannot name. */
type Rule = (caller: Caller) => string;

/** The rules by which one app tells its callers apart. */
export class Identities {
  /** Whether any caller can have a certain identity. */
  readonly canBeCertain: boolean;
  private readonly identify?: Rule;
  private readonly keyRules = new Map<string, Rule>();

  constructor(
    { identify, auth }: { readonly identify?: Identify; readonly auth?: object },
    private readonly log: Log,
  ) {
    this.identify = identify && ruleOf(identify, 'server.identify', log);
    this.canBeCertain = Boolean(identify ?? auth);
  }

  /** Sets or removes the `perUser.key` of a server. */
  setKeyRule(server: string, key: Identify | undefined): void {
    if (key) this.keyRules.set(server, ruleOf(key, `perUser.key of ${quote(server)}`, this.log));
    else this.keyRules.delete(server);
  }

  of(caller: Caller): Identity {
    const request = caller.request as JobRequest | undefined;
    const job = request?.[JOB_CALLER];
    if (!job) return this.workOut(caller);
    const { owner, kept, auth } = job;
    const keptKey = (server: string): string | undefined => kept?.keys[server];
    if (kept && request[IS_ORIGINAL] && (caller.auth ?? auth) === auth)
      return new CallerIdentity(kept.id, owner, kept.isCertain, this.keyRules, keptKey, owner);

    // Code in a job has changed the caller. A rule may miss something in what the job has kept, and then give many
    // users one name, so its answer counts only if it is the one that it gave for the whole request.
    const found = this.workOut(caller);
    const keyOf = (server: string): string | undefined =>
      found.keyFor(server) === keptKey(server) ? keptKey(server) : undefined;
    const { id, name = '', isCertain = false } = found.owner === owner ? found : ({} as Partial<Identity>);
    return new CallerIdentity(id, name, isCertain, this.keyRules, keyOf);
  }

  keep(identity: Identity): KeptIdentity {
    const keys = Array.from(this.keyRules.keys(), (server) => [server, identity.keyFor(server)]);
    return { id: identity.id, isCertain: identity.isCertain, keys: Object.fromEntries(keys) };
  }

  private workOut(caller: Caller): Identity {
    const { identify, keyRules } = this;
    const keyOf = (server: string): string | undefined => {
      const key = keyRules.get(server)?.(caller);
      return key ? digest(key) : undefined;
    };
    if (identify) {
      const id = identify(caller);
      return new CallerIdentity(shownId(id, caller), id && `identified ${id}`, id !== '', keyRules, keyOf);
    }
    const subject: unknown = caller.auth?.extra?.sub;
    const id = shownId(subject || userIdOf(caller), caller);
    return new CallerIdentity(id, defaultName(caller), Boolean(subject), keyRules, keyOf);
  }
}

class CallerIdentity implements Identity {
  constructor(
    readonly id: string | undefined,
    readonly name: string,
    readonly isCertain: boolean,
    private readonly keyRules: ReadonlyMap<string, Rule>,
    private readonly keyByRule: Identity['keyFor'],
    private digested?: string,
  ) {}

  get owner(): string {
    return (this.digested ??= digest(this.name));
  }

  keyFor(server: string): string | undefined {
    if (this.keyRules.has(server)) return this.keyByRule(server);
    return this.isCertain ? this.owner : undefined;
  }
}

/** Says whom a job's request stands for, so that nobody works that out again from the part that was kept. */
export function markJobRequest(request: JobRequest, caller: JobCaller): void {
  request[JOB_CALLER] = caller;
  Object.defineProperty(request, IS_ORIGINAL, { value: true, configurable: true });
}

/** A request that is made for a job's caller, as for a route, stands for that caller too. */
export function passOnJobCaller(from: JobRequest | undefined, to: JobRequest): void {
  const caller = from?.[JOB_CALLER];
  if (caller && from[IS_ORIGINAL]) markJobRequest(to, caller);
  else if (caller) to[JOB_CALLER] = caller;
}

/**
 * The name of a caller without `server.identify`, which knows no tenants. A user's id comes before the credential,
 * since a token may be refreshed while a question is open. Stored tasks and questions hold its digest.
 */
export function defaultName(caller: Caller): string {
  const { auth, request } = caller;
  if (auth?.extra?.sub) return `subject ${String(auth.extra.sub)} of ${auth.clientId}`;
  if (auth?.token) return `token ${auth.token}`;
  const id = userIdOf(caller);
  if (id !== undefined) return `user ${toJsonText(id)}`;
  const known = userOf(caller);
  const headers = request?.headers as JsonObject | undefined;
  const credential = headers?.authorization ?? headers?.['x-api-key'] ?? (known && headers?.cookie);
  if (credential) return `credential ${String(credential)}`;
  return known ? `user ${inspect(known)}` : '';
}

/** The user, or else the claims that a middleware such as `express-jwt` has left. */
function userOf({ auth, request }: Caller): unknown {
  return request?.user ?? request?.auth ?? auth;
}

function userIdOf(caller: Caller): unknown {
  const user = userOf(caller);
  return isObject(user) ? user[ID_FIELDS.find((name) => (user[name] ?? '') !== '') ?? ''] : user;
}

/** An id as text. Some apps name a caller by its API key, and such an id is replaced by its digest. */
function shownId(given: unknown, { auth, request }: Caller): string | undefined {
  if (given === undefined || given === '' || typeof given === 'boolean') return undefined;
  const value = typeof given === 'object' ? toJson(given) : given;
  const id = typeof value === 'object' ? toJsonText(value) : String(value);
  const { authorization, 'x-api-key': apiKey } = (request?.headers ?? {}) as JsonObject;
  const holds = (secret: unknown, shortest: number): boolean =>
    typeof secret === 'string' && secret.length >= shortest && id.includes(secret);
  const token = auth?.token || (typeof authorization === 'string' && authorization.split(' ')[1]);
  return holds(authorization, 8) || holds(apiKey, 8) || holds(token, 16) ? digest(id) : id;
}

function ruleOf(identify: Identify, option: string, log: Log): Rule {
  let warned = false;
  return (caller) => {
    let id: unknown;
    try {
      id = identify(caller) ?? '';
    } catch (error) {
      if (!warned) log.warn(`${option} threw, so such callers have no identity: ${quote(messageOf(error))}`);
      warned = true;
      return '';
    }
    // As text, every promise or object would be the same caller.
    if (typeof id === 'string' || typeof id === 'number') return String(id);
    void Promise.resolve(id).catch(ignore);
    throw new TypeError(`${option} must return a string, a number or nothing, and cannot be async.`);
  };
}
