import type { Lock, LockedServer } from '../client/lock-file.js';
import { LockedTools } from '../client/lock/locked-tools.js';
import { quote } from '../support/text.js';

/** One line for each difference in meaning. How the files are spelt or ordered makes none. */
export function changesBetween(before: Lock, after: Lock): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].sort().flatMap((name) => {
    const [old, now] = [before.get(name), after.get(name)];
    const changes = !now
      ? ['the server is gone']
      : old
        ? changesOf(old, now)
        : ['the server is new', ...changesOf({ ...now, tools: [] }, now)];
    return changes.map((change) => `${quote(name)}: ${change}`);
  });
}

function changesOf(old: LockedServer, now: LockedServer): string[] {
  const [oldTools, newTools] = [new LockedTools(old), new LockedTools(now)];
  const changes = new Set<string>();
  const changed = new Set<string>();
  const [oldCallers, newCallers] = [old, now].map(
    ({ callers = [] }) => [...callers].sort().map(quote).join(', ') || 'none',
  );
  if (oldCallers !== newCallers) changes.add(`the callers were ${oldCallers}, and are now ${newCallers}`);
  for (const tool of now.tools) {
    const differences = oldTools.differencesOf(tool);
    if (differences?.length === 0) continue;
    changed.add(tool.name);
    changes.add(`${quote(tool.name)} ${differences ? `has another ${differences.join(', ')}` : 'is new'}`);
  }
  for (const tool of old.tools) {
    const differences = newTools.differencesOf(tool);
    if (differences?.length === 0 || changed.has(tool.name)) continue;
    changes.add(`${quote(tool.name)} ${differences ? 'has lost one of its forms' : 'is gone'}`);
  }
  return [...changes];
}
