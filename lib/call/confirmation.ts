import { approvalQuestion } from './approval-question.js';
import { contextOf } from './call-context.js';
import type { Confirmation } from './call.types.js';
import { readInput, type Step } from './operation.js';
import { confirm } from './question.js';
import { ToolError } from './tool.error.js';

/** The step for a tool's `confirm` option. It asks only about valid input. */
export function askToConfirm(confirmation: Confirmation<never>): Step {
  return async (call, args, next) => {
    const { definition, displayName } = call.operation;
    call.confirmed = undefined;
    const input = await readInput(call, args);
    const wanted =
      typeof confirmation === 'function' ? await confirmation(input as never, contextOf(call)) : confirmation;
    // Only a plain `false` skips the question, so that a function which forgets to return still asks.
    if (wanted !== false) {
      const question =
        wanted && typeof wanted === 'string' ? wanted : approvalQuestion(definition.name, input);
      if (!(await confirm(call, question)))
        throw new ToolError(`${displayName} did not run, because the user declined.`, { code: 'FORBIDDEN' });
    }
    call.confirmed = { args, input };
    return next(call, args);
  };
}
