import type { Binding } from '../../call/call-chain.js';
import type { Caller } from '../../call/call.types.js';
import type { ContentCatalog } from '../../resources/content.catalog.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';
import { MAX_BATCH } from '../refusal.js';

/** A call that is waiting for one of these may hold what an interceptor would wait for, such as a pool's last connection. */
const FOR_A_RUNNING_CALL: unknown[] = ['notifications/cancelled', 'tasks/update', 'tasks/cancel'];

/**
 * Whether a request is for something that runs the app's interceptors itself. It is asked before the request has been
 * checked. What is hidden from the caller counts as unknown, or an interceptor's header would tell that it exists.
 */
export function runsInterceptors(
  caller: Caller,
  catalog: EndpointCatalog,
  content: ContentCatalog,
): boolean | Promise<boolean> {
  const { body } = caller.request as { body: unknown };
  const messages = (Array.isArray(body) ? body : [body]).filter(isObject);
  if (messages.length === 0 || messages.length > MAX_BATCH) return false;
  if (messages.every(isForRunningCall)) return true;
  const verdicts = messages.map(({ method, params }) => {
    const binding = bindingFor(method, isObject(params) ? params : {}, catalog, content);
    if (!binding?.runsInterceptors) return false;
    return method === 'resources/list' || catalog.has(binding, caller);
  });
  if (verdicts.every((verdict) => typeof verdict === 'boolean')) return verdicts.includes(true);
  return Promise.all(verdicts).then((all) => all.includes(true));
}

function isForRunningCall(message: JsonObject): boolean {
  return message.method
    ? FOR_A_RUNNING_CALL.includes(message.method)
    : 'result' in message || 'error' in message;
}

function bindingFor(
  method: unknown,
  { name, uri, ref, arguments: args }: JsonObject,
  catalog: EndpointCatalog,
  content: ContentCatalog,
): Binding | undefined {
  switch (method) {
    case 'tools/call':
      return typeof name === 'string' ? catalog.sharedTool(name, args) : undefined;
    case 'prompts/get':
      return typeof name === 'string' ? content.get('prompt', name) : undefined;
    case 'resources/read':
      return typeof uri === 'string' && !catalog.gateway.ownsUri(uri)
        ? content.locate(uri)?.binding
        : undefined;
    case 'resources/list':
      return content.all('list')[0];
    case 'completion/complete':
      if (!isObject(ref)) return undefined;
      return ref.type === 'ref/prompt'
        ? content.get('prompt', ref.name as string)
        : content.get('template', ref.uri as string);
    default:
      return undefined;
  }
}
