import { contextOf } from '../call/call-context.js';
import type { ToolContext } from '../call/call.types.js';
import { invokerOf } from '../call/operation.js';
import { fieldsSchema, inputSchemaOf } from '../schema/schema.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import { withErrorPrefix } from '../support/errors.js';
import { createTool } from './tool-callback.js';
import { localTool, type ToolOptions } from './tool.options.js';
import type { ToolCallback } from './tool.types.js';

/** What `defineTool` takes. */
export interface DefineToolOptions<
  Input extends ToolSchema | undefined = ToolSchema | undefined,
> extends ToolOptions<Input> {
  name: string;
  execute(input: InferSchema<Input>, context: ToolContext): unknown;
}

/** Makes a tool of a function, for `forRoot({ tools })` or `registry.register`. */
export function defineTool<Input extends ToolSchema | undefined = undefined>(
  options: DefineToolOptions<Input>,
): ToolCallback {
  const { execute, ...declared } = options;
  const { inputSchema } = declared;
  const codeLocation = `defineTool(${JSON.stringify(declared.name)})`;
  return withErrorPrefix(codeLocation, () => {
    if (typeof execute !== 'function') throw new Error('execute: expected a function.');
    return createTool(
      localTool(declared, {
        codeLocation,
        input:
          inputSchema === undefined
            ? fieldsSchema([])
            : withErrorPrefix('inputSchema', () => inputSchemaOf(inputSchema)),
        invoke: invokerOf((input, call) => options.execute(input as InferSchema<Input>, contextOf(call))),
      }),
    );
  });
}
