import { nestsDeeperThan, toJson } from '../support/json.js';
import type { Call } from './call.js';
import type { Invoker, Step } from './operation.js';
import { ToolError } from './tool.error.js';

/** An app's tasks, as a call sees them. */
export interface TaskIntake {
  /** Whether the call goes to the queue. If not, it runs where it is. */
  takes(call: Call): boolean;
  /** Stores the task. Resolves to its result, or for an MCP client that cannot wait for that, to its handle. */
  submit(call: Call, args: unknown): Promise<unknown>;
}

/** The refusal of a tool with `task: 'required'`, to a client that cannot take a task. */
export class NeedsTasksExtension extends ToolError {}

/**
 * Where the chain of a task tool is cut in two. The caller's call passes `check` and goes to the queue. A worker's
 * call goes on from here.
 */
export function asTask(app: { readonly tasks?: TaskIntake }, check: Invoker): Step {
  return async (call, args, next) => {
    const { options, operation, runtime } = call;
    if (options.job) return next(call, args);
    if (!app.tasks?.takes(call)) {
      if ((options.timeoutMs ?? operation.timeoutMs) === undefined) call.clock.stop();
      return next(call, args);
    }
    if (operation.definition.task === 'required' && options.mcpRequest && !options.mcpRequest.takesTasks) {
      throw new NeedsTasksExtension(
        `${operation.displayName} runs only as a task, and this client does not support the MCP tasks extension. Use one that does.`,
      );
    }
    // The worker gets the arguments as JSON, so that is the form to check. Those that nest too deeply are refused.
    const stored = options.mcpRequest || nestsDeeperThan(args, runtime.limits.maxDepth) ? args : toJson(args);
    await check(call, stored);
    call.throwIfAborted();
    return app.tasks.submit(call, stored);
  };
}
