import type { ToolResult } from '../../call/call.types.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import type { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import { contentWithData } from '../with-data.js';
import { type ModelToolsOptions, offeredTools } from './offered-tools.js';

/** A tool with a name and a schema that OpenAI, Anthropic and Gemini all take. */
export interface ModelTool {
  readonly name: string;
  /** Empty if the tool has none. */
  readonly description: string;
  readonly inputSchema: JsonSchema & { type: 'object' };
  /** Takes what the model has written, and gives what it should read. Rejects with a `ToolError`. */
  execute(input: unknown, options?: { signal?: AbortSignal }): Promise<ToolResult>;
}

/** The provider's present tools, for any agent framework or model API. It is cheap: make them for each run. */
export function toModelTools(provider: ToolCallbackProvider, options: ModelToolsOptions = {}): ModelTool[] {
  return offeredTools('toModelTools', provider, options).map(
    ({ name, description = '', inputSchema, execute, shorten }) => ({
      name,
      description,
      // A copy, since frameworks write to the schemas that they get.
      inputSchema: structuredClone(inputSchema) as ModelTool['inputSchema'],
      async execute(input, { signal } = {}) {
        const result = shorten(await execute(input, signal));
        return { ...result, content: contentWithData(result) };
      },
    }),
  );
}
