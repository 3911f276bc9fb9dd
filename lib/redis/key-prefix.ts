import { isObject } from '../support/json.js';

/** The `keyPrefix` of ioredis in a URL, in options or in a client. It is `''` if there is none. */
export function keyPrefixOf(connection: unknown): string {
  if (typeof connection === 'string')
    return new URLSearchParams(connection.split('?')[1]).get('keyPrefix') ?? '';
  if (!isObject(connection)) return '';
  const { keyPrefix, url, options } = connection;
  return typeof keyPrefix === 'string' && keyPrefix ? keyPrefix : keyPrefixOf(url ?? options);
}
