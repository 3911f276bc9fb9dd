import { isObject, type JsonObject, toJsonText } from '../support/json.js';
import { ignore } from '../support/waiting.js';
import { originalOf, peek } from './requests.js';

/** Where apps keep the id of a user, the likeliest first. */
export const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/** By request: how many passes through the guards are under way, and how to end the watch over its user. */
const watched = new WeakMap<object, { passes: number; end(): void }>();

export function idOf(user: unknown): unknown {
  return isObject(user) ? user[ID_FIELDS.find((name) => (peek(user, name) ?? '') !== '') ?? ''] : user;
}

/** Whether two values have one id, and differ in no text or number that both have, such as a tenant. */
export function isSameUser(one: unknown, other: unknown): boolean {
  if (!isObject(one) || !isObject(other)) return one === other;
  const differs = ([name, value]: [string, unknown]): boolean =>
    ['string', 'number'].includes(typeof value) && (peek(other, name) ?? value) !== value;
  return toJsonText(idOf(one)) === toJsonText(idOf(other)) && !Object.entries(one).some(differs);
}

/**
 * A guard that signs a user in again, as a global one does for each call, replaces `request.user`. That would drop what
 * later guards had added to it, and without its tenant a user would pass for another. So until the returned function is
 * called, a new object for the same user keeps the fields of the old one.
 */
export function keepUserFields(given: object): () => void {
  const request = originalOf(given) as JsonObject;
  if (!isObject(peek(request, 'user'))) return ignore;
  const watch = watched.get(request) ?? watchUser(request);
  watch.passes++;
  return () => void (--watch.passes === 0 && watch.end());
}

/** An accessor, and not a repair afterwards, since calls that run side by side share their request. */
function watchUser(request: JsonObject): { passes: number; end(): void } {
  let { user } = request;
  const isPlainField = Object.getOwnPropertyDescriptor(request, 'user')?.writable === true;
  const redefine = (descriptor: PropertyDescriptor): unknown =>
    isPlainField && Reflect.defineProperty(request, 'user', descriptor);
  redefine({ get: () => user, set: (next: unknown) => (user = withFieldsOf(user, next)) });
  const end = (): void => {
    watched.delete(request);
    redefine({ value: user, writable: true });
  };
  const watch = { passes: 0, end };
  watched.set(request, watch);
  return watch;
}

function withFieldsOf(old: unknown, user: unknown): unknown {
  if (!isObject(old) || !isObject(user)) return user;
  const lost = Object.entries(old).filter(([name]) => !(name in user));
  if (lost.length === 0 || idOf(user) === undefined || !isSameUser(old, user)) return user;
  // A copy, since the app may have the object from a cache.
  return Object.assign(Object.create(Reflect.getPrototypeOf(user)) as object, Object.fromEntries(lost), user);
}
