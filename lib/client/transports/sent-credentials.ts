import { RecentMap } from '../../support/collections.js';
import { cookiesIn, isSecretName, secretsInHeader } from '../../support/secret-names.js';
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
  private readonly values = new RecentMap<string, true>(MAX_REMEMBERED);

  /** Notes those of a request, and returns the function that takes them and the earlier ones out of a text. */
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
    // Another header may name a user, and to mask it for others would tell them who has called.
    for (const [name, value] of own) if (isSecretName(name)) this.values.set(value, true);
    return (text) =>
      withoutSecrets(
        text,
        [...new Set([...own.map(([, value]) => value), ...this.values.keys()])].flatMap(partsOf),
        '[header]',
      );
  }
}

function partsOf(value: string): string[] {
  return [
    ...secretsInHeader(value),
    ...(value.includes('=') ? cookiesIn(value).map(([, cookie]) => cookie) : []),
  ];
}
