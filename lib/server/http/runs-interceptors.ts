import type { Caller } from '../../call/call.types.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';
import { MAX_BATCH } from '../refusal.js';

/**
 * Whether the global interceptors have to stay off a POST. It is asked before the body has been checked. Besides a call
 * that runs them itself, that holds for an answer or a cancellation: the call that waits for it may hold what an
 * interceptor would wait for, such as a pool's last connection.
 */
export function skipsInterceptors(caller: Caller, catalog: EndpointCatalog): boolean | Promise<boolean> {
  const { body } = caller.request as { body: unknown };
  const messages = (Array.isArray(body) ? body : [body]).filter(isObject);
  if (messages.length === 0 || messages.length > MAX_BATCH) return false;
  if (messages.every(isAnswerOrCancellation)) return true;
  const verdicts = messages.map(({ method, params }) =>
    catalog.skipsInterceptors({ method, params: isObject(params) ? params : {} }, caller),
  );
  if (verdicts.every((verdict) => typeof verdict === 'boolean')) return verdicts.includes(true);
  return Promise.all(verdicts).then((all) => all.includes(true));
}

function isAnswerOrCancellation(message: JsonObject): boolean {
  return message.method
    ? message.method === 'notifications/cancelled'
    : 'result' in message || 'error' in message;
}
