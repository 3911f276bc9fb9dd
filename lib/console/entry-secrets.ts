import type { ServerEntry } from '../client/server-entry.js';
import { keysInPath, queryValuesOf, secretsWithin, withoutSecrets } from '../client/transports/secrets.js';
import { isObject } from '../support/json.js';

/** Other variables and headers, such as `NODE_ENV` or `Accept`, have values that ordinary text has too. */
const SECRET_NAME = /auth|key|token|secret|pass|cookie|credential|session|dsn/i;

/** What a server's entry says that must not reach the page, even if the server or a tool's error repeats it. */
export function secretsOf(entry: ServerEntry): string[] {
  const {
    url,
    headers,
    env,
    args = [],
  } = entry as { url?: string; headers?: unknown; env?: unknown; args?: string[] };
  const named = [headers, env].filter(isObject).flatMap((values) => Object.entries(values));
  const texts = named.flatMap(([name, value]) => (typeof value === 'string' ? [[name, value] as const] : []));
  const address = url === undefined ? undefined : new URL(url);
  return [
    ...texts.flatMap(([name, value]) =>
      SECRET_NAME.test(name) ? [value, ...value.split(' ')] : secretsWithin(value),
    ),
    ...secretsWithin(args.join(' ')),
    ...(address ? [address.password, ...queryValuesOf(address), ...keysInPath(address)] : []),
  ];
}

/** The members of the page's data that hold names and paths, or lists of them. */
const NAMES = [
  'name',
  'key',
  'path',
  'origin',
  'endpoints',
  'tags',
  'exceptTags',
  'scopes',
  'required',
  'uri',
  'uriTemplate',
  '$ref',
];

export function withFreeTextMasked(value: unknown, secrets: string[], key = ''): unknown {
  if (typeof value === 'string')
    return NAMES.includes(key) ? value : withoutSecrets(value, secrets, '[secret]');
  if (Array.isArray(value)) {
    // A withheld tool is a pair of its name and the reason.
    const keyAt = (index: number): string =>
      key === 'withheld' && index === 0 && typeof value[0] === 'string' ? 'name' : key;
    return value.map((item, index) => withFreeTextMasked(item, secrets, keyAt(index)));
  }
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, item]) => [name, withFreeTextMasked(item, secrets, name)]),
  );
}
