import type { HeaderValues } from '../server-entry.js';

/** The protocol's own headers stay as they are. An entry's `Authorization` wins over that of an `authProvider`. */
export function withHeaders(given: RequestInit['headers'], added: HeaderValues): Headers {
  const headers = given instanceof Headers ? given : new Headers(given);
  for (const [name, value] of Object.entries(added)) {
    if (value !== undefined && (name.toLowerCase() === 'authorization' || !headers.has(name)))
      headers.set(name, value);
  }
  return headers;
}
