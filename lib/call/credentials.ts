import { isObject, type JsonObject } from '../support/json.js';
import { cookiesIn, isSecretName, secretsInHeader } from '../support/secret-names.js';
import type { Caller } from './call.types.js';
import { peek } from './requests.js';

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
