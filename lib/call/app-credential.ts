import { type IncomingHttpHeaders, validateHeaderName, validateHeaderValue } from 'node:http';
import { unescape } from 'node:querystring';
import type { AuthInfo } from '@modelcontextprotocol/server';
import {
  cookiesIn,
  isSecretName,
  MIN_SECRET_LENGTH,
  secretCookies,
  secretsInHeader,
  withoutSecrets,
} from '../support/credentials.js';
import { isObject, type JsonObject, toJson } from '../support/json.js';
import type { Log } from '../support/log.js';
import type { Caller } from './call.types.js';
import { detailsOf, type ToolError } from './tool.error.js';
import { replaceUser } from './user-fields.js';

/** What the app's middleware, guards, routes and tools see in place of a client's `Authorization` and cookies. */
export interface ActAsResult {
  headers?: Record<string, string>;
  /** Becomes `request.user`. */
  user?: unknown;
}

/** Turns a verified token into the app's own credential. It gives nothing if the token's user is gone. */
export type ActAs = (token: {
  subject: string;
  auth: AuthInfo;
}) => ActAsResult | null | undefined | Promise<ActAsResult | null | undefined>;

/** The parts of a request that a credential changes. Fastify's own request shares its `headers` with `raw`. */
interface Request {
  headers: IncomingHttpHeaders;
  rawHeaders?: string[];
  user?: unknown;
}

/** The key under which a token's `AuthInfo` has its credential. So that goes wherever the token goes, and into no JSON. */
const CREDENTIAL = Symbol.for('nestjs-mcp-tools.app-credential');
const CLIENTS_HEADERS = ['authorization', 'cookie'];
/** What stands in a result in place of a secret. */
export const WITHHELD = '[withheld]';
const CHANGES_IN_A_URL = /[+/=:]/;

/** What `server.actAs` has given for one request or job. Its fields are private, so that printing `auth` shows none. */
export class AppCredential {
  /** The token's `AuthInfo`, for use from now on. `credentialOf` finds this credential on it. */
  readonly auth: AuthInfo;
  readonly #actAs: ActAs;
  #names = CLIENTS_HEADERS;
  #user: unknown;
  readonly #secrets: string[] = [];

  constructor(actAs: ActAs, auth: AuthInfo) {
    this.#actAs = actAs;
    this.auth = Object.assign({}, auth, { [CREDENTIAL]: this });
  }

  get user(): unknown {
    return this.#user;
  }

  /** The secrets in all that it has given so far. */
  get secrets(): readonly string[] {
    return this.#secrets;
  }

  /** Whether a header is one that `actAs` gives or replaces. The name is in lower case. */
  covers(header: string): boolean {
    return this.#names.includes(header);
  }

  /** Asks `actAs`, and puts what it gives on the request. Resolves to false if it gives nothing. */
  async applyTo(request: Request): Promise<boolean> {
    const { auth } = this;
    const subject = String(auth.extra?.sub);
    const given = await this.#actAs({ subject, auth });
    if (!given) return false;
    const headers = headersIn(given);
    replaceHeaders(request, this.#names, headers);
    for (const [name, value] of headers) {
      if (!this.covers(name)) this.#names = [...this.#names, name];
      this.#note(secretsIn(name, value), subject);
    }
    if (isObject(given.user)) this.#note(secretsOfUser(given.user), subject);
    this.#user = given.user;
    if (given.user) replaceUser(request, given.user);
    return true;
  }

  readonly isIn = (value: unknown): boolean =>
    typeof value === 'string' && this.#secrets.some((secret) => value.includes(secret));

  #note(secrets: string[], subject: string): void {
    for (const secret of secrets) {
      if (secret.length < MIN_SECRET_LENGTH || secret === subject) continue;
      this.#secrets.push(secret);
      if (CHANGES_IN_A_URL.test(secret)) this.#secrets.push(encodeURIComponent(secret));
    }
  }
}

export function credentialOf({ auth }: Pick<Caller, 'auth'>): AppCredential | undefined {
  return (auth as { [CREDENTIAL]?: AppCredential } | undefined)?.[CREDENTIAL];
}

/** Gives a request a verified token, and the user that `server.actAs` has given for it. What it has already stays. */
export function addToken(request: { auth?: unknown; user?: unknown }, auth: AuthInfo): void {
  request.auth ??= auth;
  const user = credentialOf({ auth })?.user;
  if (user) request.user ??= user;
}

/** JSON data without the secrets that `server.actAs` has given for a caller. If it has none, it is not copied. */
export function hidden<Value>(value: Value, caller: Pick<Caller, 'auth'>): Value {
  const credential = credentialOf(caller);
  if (!credential || !someText(value, credential.isIn)) return value;
  const copy = [toJson(value)];
  const hide = (text: string): string =>
    credential.isIn(text) ? withoutSecrets(text, credential.secrets, WITHHELD) : text;
  // Without recursion, here and below, since a result may nest thousands deep.
  for (const holders: unknown[] = [copy]; holders.length > 0;) {
    const holder = holders.pop() as JsonObject;
    for (const [key, item] of Object.entries(holder)) {
      if (typeof item === 'object' && item !== null) holders.push(item);
      else if (typeof item === 'string') holder[key] = hide(item);
      if (!credential.isIn(key)) continue;
      holder[hide(key)] = holder[key];
      delete holder[key];
    }
  }
  return copy[0] as Value;
}

/** Whether any string or key in a value passes the test. What a tool reports need not be JSON yet, and may hold itself. */
function someText(value: unknown, test: (text: string) => boolean): boolean {
  const seen = new Set<object>();
  for (const rest = [value]; rest.length > 0;) {
    const item = rest.pop();
    if (typeof item === 'string' && test(item)) return true;
    if (typeof item !== 'object' || item === null || seen.has(item)) continue;
    seen.add(item);
    if (Array.isArray(item)) for (const member of item) rest.push(member);
    else for (const key in item) rest.push(key, (item as JsonObject)[key]);
  }
  return false;
}

/** As `hidden`. It changes the error itself, whose class says how a call has ended. */
export function hideInError(error: ToolError, caller: Pick<Caller, 'auth'>): ToolError {
  if (!credentialOf(caller)) return error;
  const shown = { message: error.message, stack: error.stack, ...detailsOf(error) };
  const safe = hidden(shown, caller);
  return safe === shown ? error : Object.assign(error, safe);
}

/** A log whose errors are without a caller's credential. */
export function logFor(log: Log, caller: Pick<Caller, 'auth'>): Pick<Log, 'error'> {
  return { error: (message, details) => log.error(message, hidden(details, caller)) };
}

/** Removes the headers with which a client could pass for a user of the app. */
export function removeClientsHeaders(request: Request): void {
  replaceHeaders(request, CLIENTS_HEADERS, []);
}

function replaceHeaders(request: Request, removed: readonly string[], added: [string, string][]): void {
  const { headers, rawHeaders } = request;
  const isAdded = (name: string): boolean => added.some(([other]) => other === name);
  // Deleting a property makes an object slow, so one that gets a new value stays.
  for (const name of removed) if (name in headers && !isAdded(name)) delete headers[name];
  for (const [name, value] of added) headers[name] = value;
  if (!rawHeaders) return;
  // Node computes `headersDistinct` from this list and its original length, so entries are changed in place.
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = (rawHeaders[index] as string).toLowerCase();
    if (removed.includes(name) || isAdded(name)) rawHeaders[index + 1] = String(headers[name] ?? '');
  }
}

/** Checks what `actAs` has given. Its errors never repeat a value. */
function headersIn(given: ActAsResult): [string, string][] {
  if (!isObject(given) || (!isObject(given.headers) && !given.user))
    throw new TypeError('It must give { headers }, { user } or both, or nothing if the user is gone.');
  return Object.entries(given.headers ?? {}).map(([name, value]) => {
    if (typeof value !== 'string') throw new TypeError(`The value of the header "${name}" must be a string.`);
    validateHeaderName(name);
    validateHeaderValue(name, value);
    return [name.toLowerCase(), value];
  });
}

const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/gi;
const NAMES_A_USER = /(user|email|name)$/;
const LONG_RUN = /[\w+/=-]{32}/;

/** A header that only names something, such as a tenant, has no secret. Results have to be able to show its value. */
function secretsIn(name: string, value: string): string[] {
  if (name === 'cookie')
    return secretCookies(cookiesIn(value)).flatMap((cookie) => [cookie, unescape(cookie)]);
  if (name === 'authorization' || (isSecretName(name) && !NAMES_A_USER.test(name)))
    return secretsInHeader(value);
  return !name.endsWith('id') && LONG_RUN.test(value.replace(UUID, ' ')) ? secretsInHeader(value) : [];
}

function secretsOfUser(user: JsonObject): string[] {
  return Object.entries(user).flatMap(([name, value]) =>
    typeof value === 'string' && /(token|jwt|secret|password|api_?key)$/i.test(name) ? value : [],
  );
}
