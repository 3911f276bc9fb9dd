import type { Observable, Subscription } from 'rxjs';
import { type Log, logFailure } from '../support/log.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

/** A source of tools. Inject it for the app's `@EnableTool` methods, or extend it to supply your own. */
export abstract class ToolCallbackProvider {
  /** Emits after the tools have changed. The registry, or a bridge, that was given the provider then reads them again. */
  declare readonly changes$?: Observable<ToolChange>;

  abstract getToolCallbacks(): readonly ToolCallback[];
}

export function isProvider(value: unknown): value is ToolCallbackProvider {
  return typeof (value as ToolCallbackProvider | undefined)?.getToolCallbacks === 'function';
}

export function providerOf(tools: readonly ToolCallback[]): ToolCallbackProvider {
  return { getToolCallbacks: () => tools };
}

/** Calls `take` after each change. A failure is only logged, since RxJS would make it an uncaught exception. */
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

/** One change to a list of tools. */
export interface ToolChange {
  readonly added: readonly ToolDefinition[];
  readonly removed: readonly ToolDefinition[];
  readonly updated: readonly ToolDefinition[];
}

/** The change between two lists, if any. It compares by identity, so a source must reuse an unchanged tool's object. */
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
