import { jsonSchema, type Tool } from 'ai';
import type { ToolResult } from '../../call/call.types.js';
import type { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { type ModelToolsOptions, offeredTools } from '../model/offered-tools.js';
import { type AiMajor, toModelOutput } from './model-output.js';

/** Which tools to give, in what form, and as whom they are called. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- an interface can be added to
export interface ToAiSdkOptions extends ModelToolsOptions {}

/** The provider's present tools, for `generateText` and `streamText`. It is cheap: make one for each run. */
export function toAiSdkTools(
  provider: ToolCallbackProvider,
  options: ToAiSdkOptions = {},
): Record<string, Tool<unknown, ToolResult>> {
  // Only the way in which the AI SDK calls a tool shows its version. Until then, 6 is assumed, whose output 7 takes too.
  let major: AiMajor = 6;

  return Object.fromEntries(
    offeredTools('toAiSdkTools', provider, options).map((offered) => {
      const { name, title, description, inputSchema, execute, shorten } = offered;
      const tool = {
        title,
        description,
        inputSchema: jsonSchema(inputSchema),
        execute(input: unknown, given: { abortSignal?: AbortSignal } = {}): Promise<ToolResult> {
          if ('context' in given) major = 7;
          return execute(input, given.abortSignal);
        },
        toModelOutput: (given: ToolResult | { output: ToolResult }) =>
          'output' in given ? toModelOutput(shorten(given.output), major) : toModelOutput(shorten(given), 5),
      };
      return [name, tool as Tool<unknown, ToolResult>];
    }),
  );
}
