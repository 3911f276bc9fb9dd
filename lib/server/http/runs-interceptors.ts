import type { Binding } from '../../call/call-chain.js';
import type { ContentCatalog } from '../../resources/content.catalog.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';

/** A call that is waiting for one of these may hold what an interceptor would wait for, such as a pool's last connection. */
const FOR_A_RUNNING_CALL: unknown[] = ['notifications/cancelled', 'tasks/update', 'tasks/cancel'];

/**
 * Whether a message is for something that runs the app's interceptors itself. It goes by names alone, since it is asked
 * before the request has been checked.
 */
export function runsInterceptors(
  message: unknown,
  catalog: EndpointCatalog,
  content: ContentCatalog,
): boolean {
  if (!isObject(message)) return false;
  const { method, params } = message;
  const isAnswer = !method && ('result' in message || 'error' in message);
  if (isAnswer || FOR_A_RUNNING_CALL.includes(method)) return true;
  return bindingFor(method, isObject(params) ? params : {}, catalog, content)?.runsInterceptors === true;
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
