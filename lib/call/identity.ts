import { inspect } from 'node:util';
import { messageOf } from '../support/errors.js';
import { isObject, type JsonObject, toJson, toJsonText } from '../support/json.js';
import type { Log } from '../support/log.js';
import { cookiesIn, isSecretName, secretsInHeader } from '../support/secret-names.js';
import { digest, quote } from '../support/text.js';
import { ignore } from '../support/waiting.js';
import type { Caller } from './call.types.js';
import { idOf, peek } from './caller.js';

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

/**
 * On a request that is only a copy of part of the caller's: the function that says who that caller is. It is
 * enumerable, so a copy of the request has it too.
 */
export const STORED_IDENTITY = Symbol.for('nestjs-mcp-tools.stored-identity');

type CopiedRequest = { [STORED_IDENTITY]?: (caller: Caller, identities: Identities) => Identity };

/** Gives `''` for a caller that it cannot name. It is expected to throw on a part of a request, and is quiet then. */
type Rule = (caller: Caller, isPartial: boolean) => string;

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
    const stored = (caller.request as CopiedRequest | undefined)?.[STORED_IDENTITY];
    return stored ? stored(caller, this) : this.workOut(caller, false);
  }

  /** The servers that have a `perUser.key`. */
  get keyedServers(): string[] {
    return [...this.keyRules.keys()];
  }

  /** What the rules make of a caller. On a partial request a rule may well throw, which is then not logged. */
  workOut(caller: Caller, isPartial: boolean): Identity {
    const { identify, keyRules } = this;
    if (identify) {
      const id = identify(caller, isPartial);
      return new CallerIdentity(id && `identified ${id}`, id !== '', id, caller, keyRules, isPartial);
    }
    const subject: unknown = caller.auth?.extra?.sub;
    const id = subject || idOf(userOf(caller));
    return new CallerIdentity(defaultName(caller), Boolean(subject), id, caller, keyRules, isPartial);
  }
}

/** Every call has one, and most never look at it, so whatever takes work is done on demand. */
class CallerIdentity implements Identity {
  private digested?: string;

  constructor(
    readonly name: string,
    readonly isCertain: boolean,
    private readonly givenId: unknown,
    private readonly caller: Caller,
    private readonly keyRules: ReadonlyMap<string, Rule>,
    private readonly isPartial: boolean,
  ) {}

  get id(): string | undefined {
    return shownId(this.givenId, this.caller);
  }

  get owner(): string {
    return (this.digested ??= digest(this.name));
  }

  keyFor(server: string): string | undefined {
    const rule = this.keyRules.get(server);
    if (!rule) return this.isCertain ? this.owner : undefined;
    const key = rule(this.caller, this.isPartial);
    return key ? digest(key) : undefined;
  }
}

/** A request that is made on behalf of another, as for a route, stands for the same caller. */
export function passOnIdentity(from: CopiedRequest | undefined, to: CopiedRequest): void {
  if (from?.[STORED_IDENTITY]) to[STORED_IDENTITY] = from[STORED_IDENTITY];
}

/**
 * The name of a caller without `server.identify`, which knows no tenants. A user's id comes before the credential,
 * since a token may be refreshed while a question is open. Stored tasks and questions hold its digest.
 */
export function defaultName(caller: Caller): string {
  const { auth, request } = caller;
  if (auth?.extra?.sub) return `subject ${String(auth.extra.sub)} of ${auth.clientId}`;
  if (auth?.token) return `token ${auth.token}`;
  const known = userOf(caller);
  const id = idOf(known);
  if (id !== undefined) return `user ${toJsonText(id)}`;
  const headers = request?.headers as JsonObject | undefined;
  const credential = headers?.authorization ?? headers?.['x-api-key'] ?? (known && headers?.cookie);
  if (credential) return `credential ${String(credential)}`;
  return known ? `user ${inspect(known)}` : '';
}

/** The user, or else the claims that a middleware such as `express-jwt` has left. */
function userOf({ auth, request }: Caller): unknown {
  return peek(request, 'user') ?? peek(request, 'auth') ?? auth;
}

/** An id as text. Some apps name a caller by its API key, and such an id is replaced by its digest. */
function shownId(given: unknown, caller: Caller): string | undefined {
  if (given === undefined || given === '' || typeof given === 'boolean') return undefined;
  const value = typeof given === 'object' ? toJson(given) : given;
  const id = typeof value === 'object' ? toJsonText(value) : String(value);
  return new Credentials(caller).areInId(id) ? digest(id) : id;
}

function ruleOf(identify: Identify, option: string, log: Log): Rule {
  let warned = false;
  return (caller, isPartial) => {
    let id: unknown;
    try {
      id = identify(caller) ?? '';
    } catch (error) {
      if (isPartial) return '';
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

/** A shorter value would be found in ordinary text. */
const MIN_LENGTH = 8;
/** A user's name may well be a part of a header. A text of this length that is one is taken for the credential itself. */
const MIN_LENGTH_IN_ID = 16;
const LOOKS_RANDOM = /^(?=.*\d)(?=.*[a-z])[^\s@]{24,}$/i;
const SESSION_DEPTH = 4;

/** The properties in which cookie parsers and session middleware keep theirs, each with the name that `keep` has for it. */
const PROPERTIES = new Map([
  ['cookies', 'cookie'],
  ['signedCookies', 'cookie'],
  ['secret', 'secret'],
  ['session', 'session'],
  ['sessionID', 'session'],
]);

/** What would let somebody act as a caller. */
export class Credentials {
  /** The whole values of the headers and query parameters that are named like secrets. */
  private readonly sent: string[] = [];
  private readonly texts: string[];
  private readonly holders: unknown[];

  /** `keep` has the names of those that do not count, in lower case. */
  constructor(
    { request, auth }: Caller,
    private readonly keep: readonly string[] = [],
  ) {
    const found: unknown[] = [keep.includes('authorization') ? undefined : auth?.token];
    for (const [name, given] of [request?.headers, request?.query].filter(isObject).flatMap(Object.entries)) {
      for (const value of this.isSecretField(name) ? [given ?? []].flat().map(String) : []) {
        this.sent.push(value);
        found.push(
          ...(name.toLowerCase() === 'cookie' ? secretCookies(cookiesIn(value)) : secretsInHeader(value)),
        );
      }
    }
    const own = [...PROPERTIES.keys()].filter((name) => !this.isKept(name));
    this.holders = own.map((name) => peek(request, name));
    own.forEach((name, index) => found.push(...secretsOfProperty(name, this.holders[index])));
    this.texts = [...this.sent, ...found].filter(
      (text): text is string => typeof text === 'string' && text.length >= MIN_LENGTH,
    );
  }

  isKept(name: string): boolean {
    return this.keep.includes(name.toLowerCase()) || this.keep.includes(PROPERTIES.get(name) ?? '');
  }

  /** A header or a query parameter. */
  isSecretField(name: string): boolean {
    return isSecretName(name) && !this.keep.includes(name.toLowerCase());
  }

  isSecretProperty(name: string): boolean {
    return PROPERTIES.has(name) && !this.isKept(name);
  }

  /** Whether a value is a credential, text with one in it, or an object with one as a key. */
  areIn(value: unknown): boolean {
    if (typeof value === 'string') return this.texts.some((text) => value.includes(text));
    return (
      isObject(value) && (this.holders.includes(value) || Object.keys(value).some((key) => this.areIn(key)))
    );
  }

  /** Some apps name a caller by its API key or its session. */
  areInId(id: string): boolean {
    return this.texts.some(
      (text) => (text.length >= MIN_LENGTH_IN_ID || this.sent.includes(text)) && id.includes(text),
    );
  }
}

/** Other cookies hold such things as the last tenant, which the request may have too. */
function secretCookies(cookies: [string, unknown][]): unknown[] {
  return cookies.flatMap(([name, value]) =>
    isSecretName(name) || LOOKS_RANDOM.test(String(value)) ? [value] : [],
  );
}

function secretsOfProperty(name: string, value: unknown): unknown[] {
  if (!isObject(value)) return [value];
  return name === 'session' ? secretFields(value, SESSION_DEPTH) : secretCookies(Object.entries(value));
}

function secretFields(holder: JsonObject, depth: number): unknown[] {
  return Object.entries(holder).flatMap(([name, value]) => {
    if (isObject(value)) return depth > 0 ? secretFields(value, depth - 1) : [];
    return isSecretName(name) ? [value] : [];
  });
}
