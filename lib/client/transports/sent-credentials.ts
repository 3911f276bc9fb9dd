import { withoutSecrets } from './secrets.js';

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

/**
 * The credentials that one connection has sent lately. A server may quote one in the answer to another request, as it
 * does over HTTP+SSE, or in the error of a task.
 */
export class SentCredentials {
  private readonly values = new Set<string>();

  /** Notes those of a request, and returns the function that takes them and the earlier ones out of a text. */
  note(
    init: RequestInit | undefined,
    added: Record<string, string | undefined> = {},
  ): (text: string) => string {
    const { headers, body } = init ?? {};
    const own = [
      (headers instanceof Headers ? headers : new Headers(headers)).get('authorization'),
      ...Object.values(added),
      ...(body instanceof URLSearchParams ? SECRET_PARAMETERS.map((name) => body.get(name)) : []),
    ].filter((value) => typeof value === 'string');
    for (const value of own) this.remember(value);
    return (text) =>
      withoutSecrets(text, [...new Set([...own, ...this.values])].flatMap(partsOf), '[header]');
  }

  private remember(value: string): void {
    const { values } = this;
    values.delete(value);
    values.add(value);
    if (values.size > MAX_REMEMBERED) values.delete(values.values().next().value as string);
  }
}

/** A header's value without a scheme such as `Bearer`, the password of `Basic`, and the value of each cookie. */
function partsOf(value: string): string[] {
  const bare = value.replace(/^(Bearer|Basic|DPoP|Token) /i, '');
  const password = /^Basic /i.test(value)
    ? [
        Buffer.from(bare, 'base64')
          .toString()
          .replace(/^[^:]*:/, ''),
      ]
    : [];
  return [bare, ...password, ...bare.split(';').map((pair) => pair.slice(pair.indexOf('=') + 1))];
}
