import { inspect } from 'node:util';
import { isObject, type JsonObject, toJsonText } from '../support/json.js';
import type { Caller } from './call.types.js';

const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/**
 * Who a caller is, to bind answers and cancellations to. A user's id comes before the credential, since a
 * token may be refreshed while a question is open. It can hold a secret: only its `digest` leaves the process.
 */
export function identityOf({ auth, request }: Caller): string {
  if (auth?.extra?.sub) return `subject ${String(auth.extra.sub)} of ${auth.clientId}`;
  if (auth?.token) return `token ${auth.token}`;

  const { user, auth: claims = auth, headers } = (request ?? {}) as Record<string, JsonObject | undefined>;
  const known: unknown = user ?? claims;
  const id = isObject(known) ? known[ID_FIELDS.find((name) => (known[name] ?? '') !== '') ?? ''] : known;
  if (id !== undefined) return `user ${toJsonText(id)}`;
  const credential = headers?.authorization ?? headers?.['x-api-key'] ?? (known && headers?.cookie);
  if (credential) return `credential ${String(credential)}`;
  return known ? `user ${inspect(known)}` : '';
}
