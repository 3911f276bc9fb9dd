import { RecentMap } from '../../support/collections.js';
import { parseJson, toJsonText } from '../../support/json.js';
import { cookiesIn, isSecretName, secretsInHeader, withoutSecrets } from '../../support/credentials.js';

const PASSWORD_IN_URL = /:\/\/[^\s/:@]*:([^\s/]+)@/g;
const NAMED_SECRET = /(?:key|token|secret|password|bearer|basic)[=: ]+([^\s;&]+)/gi;

/** The values of a URL's query, both decoded and as they are sent. */
export function queryValuesOf({ search, searchParams }: URL): string[] {
  return [...searchParams.values(), ...search.split('&').map((pair) => pair.slice(pair.indexOf('=') + 1))];
}

export function keysInPath({ pathname }: URL): string[] {
  return pathname.split('/').filter(looksLikeKey);
}

/** A text that is long, has no space, and mixes letters and digits, is taken for a key. */
export function looksLikeKey(text: string): boolean {
  return /^(?=.*\d)(?=.*[a-z])\S{16,}$/i.test(text);
}

/** The secrets within a command line or a connection string. Its other words, such as paths, explain errors. */
export function secretsWithin(text: string): string[] {
  const urls = text.split(' ').filter((word) => /^https?:/.test(word) && URL.canParse(word));
  return [
    ...[...text.matchAll(PASSWORD_IN_URL), ...text.matchAll(NAMED_SECRET)].map(([, secret = '']) => secret),
    ...urls.map((url) => new URL(url)).flatMap((url) => [...queryValuesOf(url), ...keysInPath(url)]),
  ];
}

/** Some JSON writers escape `/` or `+`, and a secret that has one would not be found in their text. */
export function withPlainEscapes(body: string): string {
  const json = body.includes('\\') ? parseJson(body) : undefined;
  return json === undefined ? body : toJsonText(json);
}

/** Enough for the callers who have a call in flight, with a token that was renewed a moment ago. */
const MAX_REMEMBERED = 256;
const SECRET_PARAMETERS = [
  'client_secret',
  'client_assertion',
  'assertion',
  'refresh_token',
  'subject_token',
  'code',
  'code_verifier',
];

/** The credentials that a connection has sent lately. A server may quote one later, over SSE or in a task's error. */
export class SentCredentials {
  private readonly values = new RecentMap<string, true>(MAX_REMEMBERED);

  /** Records a request's credentials. Returns a function that removes them, and the earlier ones, from a text. */
  note(
    init: RequestInit | undefined,
    added: Record<string, string | undefined> = {},
  ): (text: string) => string {
    const { headers, body } = init ?? {};
    const parameters =
      body instanceof URLSearchParams ? SECRET_PARAMETERS.map((name) => ['secret', body.get(name)]) : [];
    const authorization = (headers instanceof Headers ? headers : new Headers(headers)).get('authorization');
    const own = [['authorization', authorization], ...Object.entries(added), ...parameters].filter(
      (field): field is [string, string] => typeof field[1] === 'string',
    );
    // Remember only secret headers. Another may name a user, and masking that name for other callers would tell them
    // who has called.
    for (const [name, value] of own) if (isSecretName(name)) this.values.set(value, true);
    return (text) =>
      withoutSecrets(
        text,
        [...new Set([...own.map(([, value]) => value), ...this.values.keys()])].flatMap(partsOf),
        '[header]',
      );
  }
}

/** The parts of a header's value that a server may repeat. */
export function partsOf(value: string): string[] {
  return [
    ...secretsInHeader(value),
    ...(value.includes('=') ? cookiesIn(value).map(([, cookie]) => cookie) : []),
  ];
}
