import type { Caller } from '../call/call.types.js';
import { IDEMPOTENCY_KEY } from '../call/idempotency-key.js';
import { isObject, type JsonObject } from '../support/json.js';

const SECRET_NAME =
  /(?<!:)auth(?!or\b)|cookie|session|key|token|secret|passw|credential|signature|jwt|assertion/i;
/** A shorter value would be found in ordinary text. */
const MIN_LENGTH = 8;

/** The properties in which cookie parsers and session middleware keep theirs, each with the name that `keep` has for it. */
const PROPERTIES = new Map([
  ['cookies', 'cookie'],
  ['signedCookies', 'cookie'],
  ['secret', 'secret'],
  ['session', 'session'],
  ['sessionID', 'session'],
]);

/** What would let somebody act as a caller, less what the app has chosen to keep. */
export class Credentials {
  private readonly texts: string[];
  private readonly holders: unknown[];

  /** `keep` is in lower case. */
  constructor(
    { request, auth }: Caller,
    private readonly keep: readonly string[],
  ) {
    const named = [request?.headers, request?.query]
      .filter(isObject)
      .flatMap((fields) => Object.entries(fields));
    const sent = named.flatMap(([name, value]) => (this.isSecretName(name) ? [value].flat() : []));
    const own = Object.keys(request ?? {}).filter((name) => this.isSecretProperty(name));
    this.holders = own.map((name): unknown => request[name]);
    const token = keep.includes('authorization') ? undefined : auth?.token;
    this.texts = [
      ...sent.flatMap(partsOf),
      token,
      ...this.holders,
      ...this.cookieValues(own, request),
    ].filter((text): text is string => typeof text === 'string' && text.length >= MIN_LENGTH);
  }

  isKept(name: string): boolean {
    return this.keep.includes(name.toLowerCase()) || this.keep.includes(PROPERTIES.get(name) ?? '');
  }

  isSecretProperty(name: string): boolean {
    return PROPERTIES.has(name) && !this.isKept(name);
  }

  /** Whether a value is a credential, or text with one in it. */
  isIn(value: unknown): boolean {
    if (typeof value === 'string') return this.texts.some((text) => value.includes(text));
    return isObject(value) && this.holders.includes(value);
  }

  /** Headers or a query without the credentials. */
  without(fields: JsonObject, rename = (name: string): string => name): JsonObject {
    const isKept = ([name, value]: [string, unknown]): boolean =>
      this.isKept(name) || !(this.isSecretName(name) || [value].flat().some((item) => this.isIn(item)));
    return Object.fromEntries(
      Object.entries(fields)
        .filter(isKept)
        .map(([name, value]) => [rename(name), value]),
    );
  }

  private isSecretName(name: string): boolean {
    return SECRET_NAME.test(name) && name.toLowerCase() !== IDEMPOTENCY_KEY && !this.isKept(name);
  }

  /** As a parser has decoded them. */
  private cookieValues(names: string[], request: JsonObject): unknown[] {
    return names.flatMap((name) =>
      PROPERTIES.get(name) === 'cookie' ? Object.values(Object(request[name])) : [],
    );
  }
}

/** A header's value, its token without the scheme, and the value of each of its cookies. */
function partsOf(value: unknown): string[] {
  const text = String(value);
  return [
    text,
    text.replace(/^\S+ /, ''),
    ...text.split(/;\s*/).map((pair) => pair.slice(pair.indexOf('=') + 1)),
  ];
}
