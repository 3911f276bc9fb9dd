import { withoutExcluded } from '../schema/excluded-fields.js';
import { isObject, toJson } from '../support/json.js';
import { ignore } from '../support/waiting.js';
import { contextOf } from './call-context.js';
import type { Call } from './call.js';
import type { ToolMiddleware, ToolResult } from './call.types.js';
import { explainFailure, reportLateFailure } from './failure.js';
import type { Invoker, Step } from './operation.js';
import { ToolError } from './tool.error.js';

/** One of the app's middleware as a step. `instanceFor` gives it for a call, since it may be request-scoped. */
export function middlewareStep(
  name: string,
  instanceFor: (call: Call) => ToolMiddleware | Promise<ToolMiddleware>,
): Step {
  return async (call, args, next) => {
    const middleware = await instanceFor(call);
    call.throwIfAborted();
    let inner: ToolResult | undefined;
    const result: unknown = await middleware.use(contextOf(call, args), (replaced) => {
      const outcome = runRest(call, replaced ?? args, next).then((given) => (inner = given));
      // A middleware that does not wait for it must not cause an unhandled rejection.
      outcome.catch(ignore);
      return outcome;
    });
    if (!isObject(result) || !Array.isArray(result.content))
      throw new TypeError(
        `${name} gave no result. Return that of next(), or an object with a content array.`,
      );
    if (result.isError)
      throw new ToolError(`${call.operation.displayName} failed.`, { content: result.content });
    return (result as unknown) === inner ? result : toJson(withoutExcluded(result));
  };
}

/** It rejects as soon as the call is cut short, so a middleware's `finally` runs even if the tool never returns. */
function runRest(call: Call, args: unknown, next: Invoker): Promise<ToolResult> {
  return new Promise((resolve, reject) => {
    call.onAbort(reject);
    next(call, args).then(
      (result) => resolve(result as ToolResult),
      (error: unknown) =>
        call.failure ? reportLateFailure(error, call) : reject(explainFailure(error, call)),
    );
  });
}
