import * as ai from 'ai';
import type { ToolContext } from '../../call/call.types.js';
import type { ToolSchema } from '../../schema/schema.types.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { defineTool } from '../../tool/define-tool.js';
import { providerOf, type ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import type { ToolOptions } from '../../tool/tool.options.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { type AiSdkTool, checkAiTool, runAiTool, standardSchemaOf } from '../ai-tool.js';
import { fromModelOutput, type ModelOutput } from './model-output.js';

/** The options of `fromAiSdkTools`. They apply to each tool of the set. */
export interface FromAiSdkOptions extends Pick<ToolOptions, 'tags' | 'scopes' | 'timeoutMs' | 'expose'> {
  /** Makes what `execute` gets as `context` and `experimental_context`. Default: the `ToolContext` itself. */
  context?: (context: ToolContext) => unknown;
}

/** AI SDK 5 passes `toModelOutput` the bare output. This export came with 6. */
const WRAPS_OUTPUT = 'ToolLoopAgent' in ai;

/** Makes a provider of AI SDK tools, for `forRoot({ tools })` or `registry.register`. */
export function fromAiSdkTools(
  toolSet: Record<string, AiSdkTool>,
  options: FromAiSdkOptions = {},
): ToolCallbackProvider {
  return providerOf(
    Object.entries(toolSet).map(([name, tool]) =>
      withErrorPrefix(`fromAiSdkTools: tool "${name}"`, () => toolOf(name, tool, options)),
    ),
  );
}

function toolOf(
  name: string,
  tool: AiSdkTool,
  { context: contextFor, ...shared }: FromAiSdkOptions,
): ToolCallback {
  checkAiTool(tool);
  const { title, description, outputSchema, toModelOutput } = tool;
  return defineTool({
    ...shared,
    name,
    title,
    description: typeof description === 'function' ? description({ context: {} }) : description,
    inputSchema: schemaOf(tool.inputSchema),
    // With `toModelOutput`, the output is not what clients get.
    outputSchema: outputSchema && !toModelOutput ? schemaOf(outputSchema) : undefined,
    execute: async (input: unknown, context) => {
      const { signal, confirm, progress } = context;
      const call = { signal, confirm, progress, context: contextFor ? await contextFor(context) : context };
      const { toolCallId, output } = await runAiTool(name, tool, input, call);
      if (!toModelOutput) return output;
      const shown = await toModelOutput((WRAPS_OUTPUT ? { toolCallId, input, output } : output) as never);
      return fromModelOutput(shown as ModelOutput);
    },
  });
}

/** The AI SDK can list a Zod 3 schema, which this package cannot. */
function schemaOf(given: unknown): ToolSchema {
  const isZod3 = isObject(given) && '_def' in given && !('_zod' in given);
  return standardSchemaOf(isZod3 ? ai.asSchema(given as never) : given);
}
