import { contextOf } from './call-context.js';
import { invoking } from './operation.js';
import { fieldsSchema } from './schema/fields.js';
import { inputSchemaOf } from './schema/schema.js';
import type { InferSchema, ToolSchema } from './schema/schema.types.js';
import { createTool } from './tool-callback.js';
import { at } from './tool.error.js';
import { localTool, type ToolOptions } from './tool.options.js';
import type { ToolCallback, ToolContext } from './tool.types.js';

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
  const place = `defineTool(${JSON.stringify(declared.name)})`;
  return at(place, () => {
    if (typeof execute !== 'function') throw new Error('execute: expected a function.');
    return createTool(
      localTool(declared, {
        place,
        input:
          inputSchema === undefined ? fieldsSchema([]) : at('inputSchema', () => inputSchemaOf(inputSchema)),
        invoke: invoking((input, call) => options.execute(input as InferSchema<Input>, contextOf(call))),
      }),
    );
  });
}
