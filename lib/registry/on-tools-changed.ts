import type { Log } from '../support/log.js';
import type { ToolChange } from '../tool/tool-change.js';
import type { ToolRegistry } from './tool.registry.js';

/** Implement it in a singleton provider or a controller to follow the registry. */
export interface OnToolsChanged {
  /** Called once at boot, with every tool as added, and then on each change. */
  onToolsChanged(change: ToolChange): unknown;
}

/** Calls the hook of every instance that has one. One that throws costs the others nothing. */
export async function followTools(registry: ToolRegistry, instances: unknown[], log: Log): Promise<void> {
  const followers = [...new Set(instances)].filter(
    (instance): instance is OnToolsChanged =>
      typeof instance === 'object' && instance !== null && 'onToolsChanged' in instance,
  );
  const tell = (change: ToolChange): Promise<unknown> =>
    Promise.all(
      followers.map(async (follower) => {
        try {
          await follower.onToolsChanged(change);
        } catch (error) {
          log.error(
            `${follower.constructor.name}.onToolsChanged failed`,
            (error as Error | undefined)?.stack,
          );
        }
      }),
    );

  // A follower may register tools in its hook. That change waits until all have had the one before it.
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
