import type { ToolDefinition } from './tool.types.js';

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
