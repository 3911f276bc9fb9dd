import { jsonSchema, type Tool } from 'ai';
import { perform } from '../../call/call-chain.js';
import type { CallOptions, ToolResult } from '../../call/call.types.js';
import type { Invoker } from '../../call/operation.js';
import { ToolError, toolNotFound } from '../../call/tool.error.js';
import { bindTool } from '../../tool/tool-callback.js';
import type { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { filterShape, matches, optionsCheck, type ToolFilter } from '../../tool/tool-filter.js';
import { modelSafeName } from '../../tool/tool-name.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { warnOfUnguardedRemotes } from '../unguarded-remotes.js';
import { type AiMajor, toModelOutput } from './model-output.js';
import { modelSchema } from './model-schema.js';

/** Which tools to give, and as whom they are called. */
export interface ToAiSdkOptions extends ToolFilter, CallOptions {}

const checkBridgeOptions = optionsCheck('toAiSdkTools', filterShape);

/** The provider's present tools, for `generateText` and `streamText`. It is cheap: make one for each run. */
export function toAiSdkTools(
  provider: ToolCallbackProvider,
  { source, tags, ...options }: ToAiSdkOptions = {},
): Record<string, Tool<unknown, ToolResult>> {
  checkBridgeOptions({ source, tags, ...options });
  // Only the way in which the AI SDK calls a tool shows its version. Until then, 6 is assumed, whose output 7 takes too.
  let major: AiMajor = 6;

  const execute = async (
    offered: ToolCallback,
    input: unknown,
    given: { abortSignal?: AbortSignal } = {},
  ): Promise<ToolResult> => {
    if ('context' in given) major = 7;
    const signals = [given.abortSignal, options.signal].filter((signal) => signal !== undefined);
    const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
    const tool = provider.getToolCallbacks().find((candidate) => candidate.name === offered.name);
    const binding = bindTool(tool ?? offered, 'in-process');
    return perform(tool ? binding : { ...binding, invoke: refuseAsMissing }, input, {
      ...options,
      signal,
    }).catch(({ message, code, content }: ToolError) => {
      given.abortSignal?.throwIfAborted();
      // Without its cause, since apps send the steps of a run to their users.
      throw new ToolError(message, { code, content });
    });
  };

  const tools = provider.getToolCallbacks().filter((tool) => matches(tool, { source, tags }));
  if (!options.skipGuards)
    warnOfUnguardedRemotes(
      tools,
      'toAiSdkTools',
      'Give it `await registry.for(caller)` in place of the registry.',
    );
  return Object.fromEntries(
    tools.map((offered) => {
      const { name, title, description, inputSchema } = offered;
      const tool = {
        title,
        description,
        inputSchema: jsonSchema(modelSchema(inputSchema)),
        execute: (input: unknown, given?: object) => execute(offered, input, given),
        toModelOutput: (given: ToolResult | { output: ToolResult }) =>
          'output' in given ? toModelOutput(given.output, major) : toModelOutput(given, 5),
      };
      return [modelSafeName(name), tool as Tool<unknown, ToolResult>];
    }),
  );
}

/** For a tool that has gone since the model was told of it. The call still has its event. */
const refuseAsMissing: Invoker = ({ operation }) => Promise.reject(toolNotFound(operation.definition.name));
