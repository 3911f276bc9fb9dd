import type { ToolCallEvent } from '../call/call-events.js';
import type { Log } from '../support/log.js';
import type { ToolChange } from '../tool/tool-callback.provider.js';
import type { ToolRegistry } from './tool.registry.js';

/** Implement it in a singleton provider or a controller to follow the registry. */
export interface OnToolsChanged {
  /** Called once at boot, with every tool as added, and then on each change. */
  onToolsChanged(change: ToolChange): unknown;
}

/** Implement it in a singleton provider or a controller to hear of every call, as for an audit log. */
export interface OnToolCall {
  /** Called once for each call to a tool, when it has ended. The caller does not wait for it. */
  onToolCall(event: ToolCallEvent): unknown;
}

/** Calls `onToolCall` on every instance that has it. */
export function subscribeCallHooks(registry: ToolRegistry, instances: unknown[], log: Log): void {
  const tell = hookCaller('onToolCall', instances, log);
  if (tell) registry.calls$.subscribe(tell);
}

/** Calls `onToolsChanged` on every instance that has it. */
export async function followTools(registry: ToolRegistry, instances: unknown[], log: Log): Promise<void> {
  const tell = hookCaller('onToolsChanged', instances, log);
  if (!tell) return;

  // A hook may itself register tools. That change is queued until every provider has been told of the one before it.
  const queue: ToolChange[] = [];
  const deliver = (change: ToolChange): Promise<unknown> | undefined => {
    if (queue.push(change) > 1) return undefined;
    const told: Promise<unknown>[] = [];
    for (const next of queue) told.push(tell(next));
    queue.length = 0;
    return Promise.all(told);
  };
  registry.changes$.subscribe((change) => void deliver(change));
  await deliver({ added: registry.list(), removed: [], updated: [] });
}

/** Makes a function that calls a hook on every instance that has it, if any does. Errors are only logged. */
function hookCaller<Hook extends keyof (OnToolsChanged & OnToolCall)>(
  hook: Hook,
  instances: unknown[],
  log: Log,
): ((event: unknown) => Promise<unknown>) | undefined {
  const followers = [...new Set(instances)].filter(
    (instance): instance is Record<Hook, (event: unknown) => unknown> =>
      typeof instance === 'object' && instance !== null && hook in instance,
  );
  if (followers.length === 0) return undefined;
  return (event) =>
    Promise.all(
      followers.map(async (follower) => {
        try {
          await follower[hook](event);
        } catch (error) {
          log.error(`${follower.constructor.name}.${hook} failed`, (error as Error | undefined)?.stack);
        }
      }),
    );
}
