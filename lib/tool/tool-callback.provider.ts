import type { Observable, Subscription } from 'rxjs';
import { type Log, logFailure } from '../support/log.js';
import type { ToolChange } from './tool-change.js';
import type { ToolCallback } from './tool.types.js';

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
