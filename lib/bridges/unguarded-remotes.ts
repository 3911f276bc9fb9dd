import { LOCAL } from '../call/call.types.js';
import type { Policy } from '../call/policy.js';
import { quote } from '../support/text.js';
import { bindingOf } from '../tool/tool-binding.js';
import type { ToolCallback } from '../tool/tool.types.js';

const warned = new WeakSet<Policy>();

/** Warns, once for each app, when a bridge hands out a remote tool that the app's global guards will not see. */
export function warnOfUnguardedRemotes(tools: readonly ToolCallback[], bridge: string, fix: string): void {
  for (const tool of tools) {
    const binding = tool.source === LOCAL ? undefined : bindingOf(tool);
    if (!binding || binding.caller || warned.has(binding.policy) || !binding.policy.hasGlobalGuards())
      continue;
    warned.add(binding.policy);
    binding.policy.runtime.log.warn(
      `${bridge}: remote tools such as ${quote(tool.name)} run past the app's global guards. ${fix} If the caller is trusted, say so with skipGuards: true.`,
    );
  }
}
