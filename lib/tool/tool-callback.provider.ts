import type { Observable } from 'rxjs';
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
