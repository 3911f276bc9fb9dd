import type { ContentBlock } from '@modelcontextprotocol/server';
import * as ai from 'ai';
import { jsonSchema, type Tool } from 'ai';
import type { ToolContext, ToolProgress, ToolResult } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import type { ToolSchema } from '../../schema/schema.types.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, type JsonObject, parseJson, toJsonText } from '../../support/json.js';
import { textBlock, textOfBlocks } from '../../tool/content-blocks.js';
import { defineTool } from '../../tool/define-tool.js';
import { dataResult } from '../../tool/result.js';
import { providerOf, type ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import type { ToolOptions } from '../../tool/tool.options.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { type AiSdkTool, checkAiTool, runAiTool, standardSchemaOf } from '../ai-tool.js';
import { type ModelToolsOptions, offeredTools } from '../model/model-tools.js';
import { type AiSdkCall, isApproved } from './approval.js';

/** Which tools to give, in what form, and as whom they are called. */
export interface ToAiSdkOptions extends Omit<ModelToolsOptions, 'onProgress'> {
  /**
   * Makes a tool's `confirm` the AI SDK's own approval, so that no request waits for the user. It needs `ai`
   * 6 or later, and throws with version 5.
   *
   * - An approval runs its tool once. Used approvals are recorded in `store` for 90 days, by caller, call id
   *   and arguments.
   * - The guards run before the user is asked, and again before the tool runs.
   * - A `confirm` function decides whether to ask. Its text is not shown, since an approval has only the
   *   tool's name and input.
   * - It covers the tool that the model calls, also through `call_tool`. A tool that this tool calls, and
   *   `context.confirm`, still need `onElicit`.
   * - A call that the user denies never reaches the app, and has no event.
   */
  approval?: boolean;
  /** `call` has the tool's name in the registry, and the AI SDK's id for the call. */
  onProgress?: (progress: ToolProgress, call: { name: string; toolCallId: string }) => void;
}

/** The options of `fromAiSdkTools`. They apply to each tool of the set. */
export interface FromAiSdkOptions extends Pick<ToolOptions, 'tags' | 'scopes' | 'timeoutMs' | 'expose'> {
  /** Makes what `execute` gets as `context` and `experimental_context`. Default: the `ToolContext` itself. */
  context?: (context: ToolContext) => unknown;
}

/** What `toModelOutput` gives. */
interface ModelOutput {
  type: string;
  value?: unknown;
  reason?: string;
}

type AiMajor = 5 | 6 | 7;

/** AI SDK 5 has no approvals, and passes `toModelOutput` the bare output. `ToolLoopAgent` came with 6. */
const IS_6_OR_LATER = 'ToolLoopAgent' in ai;

/**
 * The provider's present tools, for `generateText` and `streamText`. It is cheap: make one for each run.
 *
 * Images reach the model as images, and failures reach it as tool errors with nothing internal in them.
 * Aborting the run aborts its calls. `ModelTool` says how names, schemas and results are rewritten. The
 * Bedrock provider of AI SDK 5 throws for a PDF in a result, while later versions take it.
 */
export function toAiSdkTools(
  provider: ToolCallbackProvider,
  options: ToAiSdkOptions = {},
): Record<string, Tool<unknown, ToolResult>> {
  // Only the way in which the AI SDK calls a tool shows its version. Until then, 6 is assumed, whose output 7 takes too.
  let major: AiMajor = 6;
  const { approval, onProgress } = options;
  if (approval && !IS_6_OR_LATER)
    throw new Error(
      'toAiSdkTools: approval needs version 6 or later of the package ai. Update it, or pass onElicit.',
    );

  return Object.fromEntries(
    offeredTools('toAiSdkTools', provider, options as ModelToolsOptions).map((offered) => {
      const { name, title, description, inputSchema, execute, wouldAsk, forModel } = offered;
      // The AI SDK asks again before it runs an approved call, and takes a no for a denial.
      const needsApproval = (input: unknown, call: AiSdkCall): boolean | Promise<boolean> =>
        isApproved(call) || wouldAsk(input);
      const tool = {
        title,
        description,
        inputSchema: jsonSchema(inputSchema),
        // Otherwise OpenAI's Responses API makes every field required, and the model invents the optional ones.
        strict: false,
        ...(approval && { needsApproval }),
        execute(input: unknown, given: AiSdkCall = {}): Promise<ToolResult> {
          if ('context' in given) major = 7;
          const { abortSignal: signal, toolCallId = '' } = given;
          return execute(input, {
            signal,
            approvedId: approval && isApproved(given) ? toolCallId : undefined,
            onProgress:
              onProgress && ((progress, running) => onProgress(progress, { name: running, toolCallId })),
          });
        },
        toModelOutput: (given: ToolResult | { output: ToolResult }) =>
          'output' in given
            ? toModelOutput(forModel(given.output), major)
            : toModelOutput(forModel(given), 5),
      };
      return [name, tool as Tool<unknown, ToolResult>];
    }),
  );
}

/**
 * Makes a provider of AI SDK tools, for `forRoot({ tools })` or `registry.register`.
 *
 * - Zod, `jsonSchema()` and Standard Schemas are all enforced, and so is an `outputSchema`, unless the tool
 *   has `toModelOutput`, which then shapes the result.
 * - `execute` gets the abort signal and no messages. Its context is the `ToolContext`, or what the option
 *   `context` returns.
 * - If `execute` returns a stream, each value counts as progress, and the last one is the result.
 * - A tool with `needsApproval` shows the user its input, and runs only after a yes.
 */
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
      const shown = await toModelOutput((IS_6_OR_LATER ? { toolCallId, input, output } : output) as never);
      return fromModelOutput(shown as ModelOutput);
    },
  });
}

/** The AI SDK can list a Zod 3 schema, which this package cannot. */
function schemaOf(given: unknown): ToolSchema {
  const isZod3 = isObject(given) && '_def' in given && !('_zod' in given);
  return standardSchemaOf(isZod3 ? ai.asSchema(given as never) : given);
}

function fromModelOutput({ type, value, reason }: ModelOutput): ToolResult {
  if (type === 'text') return { content: [textBlock(String(value))] };
  if (type === 'json') return dataResult(value);
  if (type === 'content') return { content: (value as JsonObject[]).map(blockOf) };
  if (type === 'execution-denied')
    throw new ToolError(reason ?? 'The call was denied.', { code: 'FORBIDDEN' });
  if (type === 'error-text' || type === 'error-json')
    throw new ToolError(typeof value === 'string' ? value : toJsonText(value));
  throw new TypeError(`toModelOutput gave the unknown type "${type}".`);
}

function toModelOutput({ content, structuredContent }: ToolResult, major: AiMajor): ModelOutput {
  if (content.some((block) => block.type !== 'text')) {
    return { type: 'content', value: content.map((block) => partOf(block, major)) };
  }
  const text = textOfBlocks(content);
  const isData = structuredContent !== undefined && parseJson(text) !== undefined;
  return isData ? { type: 'json', value: structuredContent } : { type: 'text', value: text };
}

function blockOf(part: JsonObject): ContentBlock {
  // AI SDK 7 wraps a file's source in an object that names its kind.
  const source = isObject(part.data) && 'type' in part.data ? part.data : part;
  const { data, url, text } = source;
  const mimeType = String(part.mediaType ?? 'application/octet-stream');
  const name = String(part.filename ?? 'file');
  if (typeof text === 'string') return textBlock(text);
  const [, mediaType, inline] = /^data:([^;,]+);base64,(.*)$/s.exec(String(url)) ?? [];
  if (inline) return blockOf({ data: inline, mediaType, filename: name });
  if (url) return { type: 'resource_link', uri: String(url), name };
  if (data === undefined) return textBlock(toJsonText(part));
  const base64 = typeof data === 'string' ? data : Buffer.from(data as Uint8Array).toString('base64');
  const [kind] = mimeType.split('/');
  if (kind === 'image' || kind === 'audio') return { type: kind, data: base64, mimeType };
  return {
    type: 'resource',
    resource: { uri: `attachment:${encodeURIComponent(name)}`, mimeType, blob: base64 },
  };
}

function partOf(block: ContentBlock, major: AiMajor): object {
  if (block.type === 'text') return textBlock(block.text);
  if (block.type === 'resource_link') return textBlock(toJsonText(block));
  if (block.type !== 'resource') return filePart(block.data, block.mimeType, major);
  const { resource } = block;
  return 'text' in resource
    ? textBlock(resource.text)
    : filePart(resource.blob, resource.mimeType ?? 'application/octet-stream', major);
}

function filePart(data: string, mediaType: string, major: AiMajor): object {
  if (major === 7) return { type: 'file', data: { type: 'data', data }, mediaType };
  if (major === 5) return { type: 'media', data, mediaType };
  return { type: mediaType.startsWith('image/') ? 'image-data' : 'file-data', data, mediaType };
}
