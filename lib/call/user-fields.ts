import { isObject, type JsonObject, toJsonText } from '../support/json.js';
import { ignore } from '../support/waiting.js';
import { originalOf, peek } from './caller.js';

// What `request.user` keeps when a guard or `server.actAs` signs the same user in again.

/** Where apps keep the id of a user, the likeliest first. */
export const ID_FIELDS = ['id', 'sub', 'userId', '_id', 'uid', 'email', 'username'];

/** For each request whose `user` is watched: how many calls are in their guards, and how to end the watch. */
const watched = new WeakMap<object, { passes: number; end(): void }>();

/** The id of a `request.user`. A user that is not an object is its own id. */
export function idOf(user: unknown): unknown {
  return isObject(user) ? user[ID_FIELDS.find((name) => (peek(user, name) ?? '') !== '') ?? ''] : user;
}

/** Whether two users have the same id, and agree in every string or number field that both have, such as a tenant. */
export function isSameUser(one: unknown, other: unknown): boolean {
  if (!isObject(one) || !isObject(other)) return one === other;
  const differs = ([name, value]: [string, unknown]): boolean =>
    ['string', 'number'].includes(typeof value) && (peek(other, name) ?? value) !== value;
  return toJsonText(idOf(one)) === toJsonText(idOf(other)) && !Object.entries(one).some(differs);
}

/**
 * Keeps the fields of `request.user` while guards run, until the returned function is called. A global guard signs the
 * user in again for each call, and so replaces `request.user`. That would drop what later guards had added, and a user
 * without its tenant could be taken for another. So a new object for the same user inherits the fields that it lacks.
 */
export function keepUserFields(given: object): () => void {
  const request = originalOf(given) as JsonObject;
  if (!isObject(peek(request, 'user'))) return ignore;
  const watch = watched.get(request) ?? watchUser(request);
  watch.passes++;
  return () => void (--watch.passes === 0 && watch.end());
}

/** Makes `user` an accessor. Repairing it after the guards would be too late, since concurrent calls share the request. */
function watchUser(request: JsonObject): { passes: number; end(): void } {
  let { user } = request;
  const isPlainField = Object.getOwnPropertyDescriptor(request, 'user')?.writable === true;
  const redefine = (descriptor: PropertyDescriptor): unknown =>
    isPlainField && Reflect.defineProperty(request, 'user', descriptor);
  redefine({ get: () => user, set: (next: unknown) => (user = withFieldsOf(user, next, request)) });
  const end = (): void => {
    watched.delete(request);
    redefine({ value: user, writable: true });
  };
  const watch = { passes: 0, end };
  watched.set(request, watch);
  return watch;
}

/** For each user object that has been signed in here: the fields that its sign-in gave, unlike those added to it. */
const givenFields = new WeakMap<object, string[]>();
/** For each request whose credential has been renewed: the only fields that its next user may inherit. */
const lastingFields = new WeakMap<object, readonly string[]>();

/** The fields of a user that something else than its sign-in has put there, such as a middleware's tenant. */
export function fieldsAddedTo(user: unknown): string[] {
  const given = isObject(user) && givenFields.get(user);
  return given ? Object.keys(user).filter((name) => !given.includes(name)) : [];
}

/** Call it when time has passed. A field that the next sign-in no longer gives, such as `isAdmin`, is then gone. */
export function outdateUser(
  request: object,
  added: readonly string[] = fieldsAddedTo(peek(request, 'user')),
): void {
  const original = originalOf(request);
  if (!lastingFields.has(original)) lastingFields.set(original, added);
}

export function replaceUser(request: { user?: unknown }, user: unknown): void {
  request.user = withFieldsOf(peek(request, 'user'), user, originalOf(request));
}

function withFieldsOf(old: unknown, user: unknown, request: object): unknown {
  if (!isObject(user)) return user;
  const lasting = lastingFields.get(request);
  if (lasting) lastingFields.delete(request);
  const lost = Object.entries(isObject(old) ? old : {}).filter(
    ([name]) => !(name in user) && (lasting?.includes(name) ?? true),
  );
  const inherits = lost.length > 0 && idOf(user) !== undefined && isSameUser(old, user);
  // Copied, since the app may have taken `user` from a cache that must not be changed.
  const whole = inherits
    ? Object.assign(Object.create(Reflect.getPrototypeOf(user)) as object, Object.fromEntries(lost), user)
    : user;
  givenFields.set(whole, Object.keys(user));
  return whole;
}
