import { jsonSchema, type Tool } from 'ai';
import { perform } from '../../call/call-chain.js';
import type { CallOptions, ToolResult } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { bindTool } from '../../tool/tool-callback.js';
import type { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { matches, type ToolFilter } from '../../tool/tool-filter.js';
import { modelSafeName, toolNotFound } from '../../tool/tool-name.js';
import { type AiMajor, toModelOutput } from './model-output.js';
import { modelSchema } from './model-schema.js';

/** Which tools to give, and as whom they are called. */
export interface ToAiSdkOptions extends ToolFilter, CallOptions {}

/** The provider's present tools, for `generateText` and `streamText`. It is cheap: make one for each run. */
export function toAiSdkTools(
  provider: ToolCallbackProvider,
  { source, tags, ...options }: ToAiSdkOptions = {},
): Record<string, Tool<unknown, ToolResult>> {
  // Told by how the AI SDK calls. The parts of 6 are those that 7 takes too.
  let major: AiMajor = 6;

  const execute = async (
    name: string,
    input: unknown,
    given: { abortSignal?: AbortSignal } = {},
  ): Promise<ToolResult> => {
    if ('context' in given) major = 7;
    const signals = [given.abortSignal, options.signal].filter((signal) => signal !== undefined);
    const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
    const tool = provider.getToolCallbacks().find((candidate) => candidate.name === name);
    if (!tool) throw toolNotFound(name);
    return perform(bindTool(tool, 'in-process'), input, { ...options, signal }).catch(
      ({ message, code, content }: ToolError) => {
        given.abortSignal?.throwIfAborted();
        // Without its cause, since apps send the steps of a run to their users.
        throw new ToolError(message, { code, content });
      },
    );
  };

  const tools = provider.getToolCallbacks().filter((tool) => matches(tool, { source, tags }));
  return Object.fromEntries(
    tools.map(({ name, title, description, inputSchema }) => {
      const tool = {
        title,
        description,
        inputSchema: jsonSchema(modelSchema(inputSchema)),
        execute: (input: unknown, given?: object) => execute(name, input, given),
        toModelOutput: (given: ToolResult | { output: ToolResult }) =>
          'output' in given ? toModelOutput(given.output, major) : toModelOutput(given, 5),
      };
      return [modelSafeName(name), tool as Tool<unknown, ToolResult>];
    }),
  );
}
