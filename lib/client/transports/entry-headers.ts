import { validateHeaderName, validateHeaderValue } from 'node:http';
import { quote } from '../../support/text.js';

/** HTTP headers. One that is `undefined` is left out. */
export type HeaderValues = Record<string, string | undefined>;

/** Throws for an invalid header, naming it. Node's own error would repeat the value, which is often a token. */
export function checkHeaders(headers: HeaderValues = {}): HeaderValues {
  for (const [name, value] of Object.entries(headers)) {
    try {
      validateHeaderName(name);
      if (value !== undefined) validateHeaderValue(name, value);
    } catch {
      throw new Error(
        `the header ${quote(name)} has a character that HTTP does not allow, such as a line break or one outside Latin-1.`,
      );
    }
  }
  return headers;
}

/** The protocol's own headers stay as they are. An entry's `Authorization` wins over that of an `authProvider`. */
export function withHeaders(given: RequestInit['headers'], added: HeaderValues): Headers {
  const headers = given instanceof Headers ? given : new Headers(given);
  for (const [name, value] of Object.entries(added)) {
    if (value !== undefined && (name.toLowerCase() === 'authorization' || !headers.has(name)))
      headers.set(name, value);
  }
  return headers;
}
