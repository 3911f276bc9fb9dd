import { createHash } from 'node:crypto';
import { isObject, toJsonText } from '../tool/json.js';
import type { Caller } from '../tool/tool.types.js';

const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/**
 * Who a caller is, to bind answers and cancellations to. A user's id comes before the credential, since a
 * token may be refreshed while a question is open. It can hold a secret: only its `digest` leaves the process.
 */
export function identityOf({ auth, request }: Caller): string {
  if (auth)
    return auth.extra?.sub ? `subject ${String(auth.extra.sub)} of ${auth.clientId}` : `token ${auth.token}`;
  const { user, headers } = (request ?? {}) as { user?: unknown; headers?: Record<string, unknown> };
  const field = isObject(user) ? ID_FIELDS.find((name) => user[name] !== undefined) : undefined;
  if (field) return `user ${toJsonText((user as Record<string, unknown>)[field])}`;
  const credential = headers?.authorization ?? headers?.['x-api-key'];
  if (credential) return `credential ${String(credential)}`;
  return user ? `user ${isObject(user) ? String(headers?.cookie) : String(user)}` : '';
}

export function digest(text: string): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, 27);
}
