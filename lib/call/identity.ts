import { inspect } from 'node:util';
import { messageOf } from '../support/errors.js';
import { isObject, type JsonObject, toJsonText } from '../support/json.js';
import type { Log } from '../support/log.js';
import { digest, quote } from '../support/text.js';
import { ignore } from '../support/waiting.js';
import type { Caller } from './call.types.js';

const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/** On the request of a worker's call: the digest of the identity that queued the task. */
export const TASK_OWNER = Symbol.for('nestjs-mcp-tools.task-owner');

/** Names a caller. `undefined`, or a throw, means that the caller has no identity. */
export type Identify = (caller: Caller) => string | number | null | undefined;

/** Makes the function that tells callers apart, from the app's own rule if it has one. `''` is "no identity". */
export function identifier(
  identify: Identify | undefined,
  log: Log,
  option = 'server.identify',
): (caller: Caller) => string {
  if (!identify) return identityOf;
  let warned = false;
  return (caller) => {
    let id: unknown;
    try {
      id = identify(caller) ?? '';
    } catch (error) {
      if (!warned) log.warn(`${option} threw, so such callers have no identity: ${quote(messageOf(error))}`);
      warned = true;
      return '';
    }
    // As text, every promise or object would be the same caller.
    if (typeof id === 'string' || typeof id === 'number') return id === '' ? '' : `identified ${id}`;
    void Promise.resolve(id).catch(ignore);
    throw new TypeError(`${option} must return a string, a number or nothing, and cannot be async.`);
  };
}

/**
 * A worker has only a part of its caller's request. Where a rule needs the rest, such as a token or a tenant's header,
 * it would give many users one name, so the caller then has no identity.
 */
export function trueToTaskOwner(identify: (caller: Caller) => string): (caller: Caller) => string {
  return (caller) => {
    const identity = identify(caller);
    const owner = (caller.request as { [TASK_OWNER]?: string } | undefined)?.[TASK_OWNER];
    return owner === undefined || owner === digest(identity) ? identity : '';
  };
}

/**
 * The default rule, which knows no tenants. A user's id comes before the credential, since a token may be
 * refreshed while a question is open. The result can hold a secret, so only its digest may leave the process.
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

/** A verified token that other code has left for us, known by its shape. */
export function asAuthInfo(value: unknown): Caller['auth'] {
  return isObject(value) && Array.isArray(value.scopes) ? (value as unknown as Caller['auth']) : undefined;
}
