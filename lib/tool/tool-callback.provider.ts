import type { Observable, Subscription } from 'rxjs';
import { type Log, logFailure } from '../support/log.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

/** A source of tools. Inject it for the app's `@EnableTool` methods, or extend it to supply your own. */
export abstract class ToolCallbackProvider {
  /** Emits after the tools have changed. Whoever takes a provider follows it. */
  declare readonly changes$?: Observable<ToolChange>;

  abstract getToolCallbacks(): readonly ToolCallback[];
}

export function isProvider(value: unknown): value is ToolCallbackProvider {
  return typeof (value as ToolCallbackProvider | undefined)?.getToolCallbacks === 'function';
}

export function providerOf(tools: readonly ToolCallback[]): ToolCallbackProvider {
  return { getToolCallbacks: () => tools };
}

/** Hands over a provider's tools at each change. If the provider fails, its last tools stay: RxJS would end the process. */
export function followProvider(
  provider: ToolCallbackProvider,
  log: Log,
  take: (tools: readonly ToolCallback[]) => void,
): Subscription | undefined {
  const error = (cause: unknown): void =>
    void logFailure(log, 'A provider of tools failed, so its last list stays', cause);
  const next = (): void => {
    try {
      take(provider.getToolCallbacks());
    } catch (cause) {
      error(cause);
    }
  };
  return provider.changes$?.subscribe({ next, error });
}

/** One step in a list of tools. */
export interface ToolChange {
  readonly added: readonly ToolDefinition[];
  readonly removed: readonly ToolDefinition[];
  readonly updated: readonly ToolDefinition[];
}

/** Compares by identity, so a source keeps the object of a tool that has not changed. */
export function changeBetween(
  before: readonly ToolDefinition[],
  after: readonly ToolDefinition[],
): ToolChange | undefined {
  const left = new Map(before.map((tool) => [tool.name, tool]));
  const added: ToolDefinition[] = [];
  const updated: ToolDefinition[] = [];
  for (const tool of after) {
    const previous = left.get(tool.name);
    left.delete(tool.name);
    if (!previous) added.push(tool);
    else if (previous !== tool) updated.push(tool);
  }
  return added.length + updated.length + left.size > 0
    ? { added, removed: [...left.values()], updated }
    : undefined;
}
