import type { ContentBlock, ToolAnnotations } from '@modelcontextprotocol/server';
import type { ContentResult, Context } from 'fastmcp';
import { z } from 'zod';
import type { Caller } from '../../call/call.types.js';
import { asAuthInfo, callerIn, FOR_CALLER, requestForCall } from '../../call/caller.js';
import { ThinnedProgress } from '../../call/thinned-progress.js';
import { ToolError } from '../../call/tool.error.js';
import { withObjectFields } from '../../protocol/tool-listing.js';
import type { InferSchema, StandardSchema } from '../../schema/schema.types.js';
import { messageOf, withErrorPrefix } from '../../support/errors.js';
import { isObject, toJsonText } from '../../support/json.js';
import { ignore } from '../../support/waiting.js';
import { contentWithData, errorResult, textBlock } from '../../tool/content-blocks.js';
import { originalOfCopy } from '../../tool/tool-binding.js';
import { optionsCheck } from '../../tool/tool-filter.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { type AiSdkTool, checkAiTool, runAiTool, standardSchemaOf, standardSchemaWith } from '../ai-tool.js';

type FastContext = Partial<Pick<Context<undefined>, 'signal' | 'elicit' | 'reportProgress'>> & {
  session?: unknown;
};

/** Who calls a tool that FastMCP serves. */
export interface FastMCPToolOptions extends Caller {
  /**
   * Refuses a call to a tool that is hidden from the caller, and takes the caller from the session that
   * FastMCP's `authenticate` returned. Unless you give a `request`, that session is `request.user`, and its
   * `headers` are the request's. A session with a `scopes` array is also the `auth`.
   *
   * `false` turns off both the hiding and the use of the session. The guards run in either case, unless you
   * pass `skipGuards`. Default: `true`.
   */
  asCaller?: boolean;
}

const FOR_CLIENT = { [FOR_CALLER]: true, isForClient: true, isParsedElsewhere: true };

const checkCaller = optionsCheck('its options', { asCaller: z.boolean() });

/** What FastMCP's `server.addTool` takes. */
export interface FastMCPTool<Input = unknown> {
  name: string;
  description?: string;
  annotations?: ToolAnnotations;
  parameters: StandardSchema<Input>;
  execute(args: Input, context?: FastContext): Promise<string | ContentResult>;
}

/** The AI SDK types every schema as a union of its kinds, so `execute` tells the input best. */
type InputOf<Tool extends AiSdkTool> =
  NonNullable<Tool['execute']> extends (input: infer Input, options: never) => unknown
    ? Input
    : InferSchema<Tool['inputSchema']>;

/**
 * Makes one of this package's tools a FastMCP tool. `caller` is who its guards and scopes see, as
 * `{ request, auth, skipGuards }`. FastMCP lists every object as closed to extra keys, and takes no
 * annotations on content.
 */
export function toFastMCPTool(
  name: string,
  tool: ToolCallback,
  caller?: FastMCPToolOptions,
): FastMCPTool<Record<string, unknown>>;
/**
 * Makes an AI SDK tool a FastMCP tool. Its result is sent as JSON text, and a string as it is. Its
 * `toModelOutput` is not used. Clients see the message of an error, since there is no app log to keep it in.
 *
 * FastMCP lists every object as closed to extra keys. It gets a Zod schema as it is, and cannot list one that
 * has a date, so pass such a tool through `fromAiSdkTools` first.
 */
export function toFastMCPTool<Tool extends AiSdkTool>(name: string, tool: Tool): FastMCPTool<InputOf<Tool>>;
export function toFastMCPTool(
  name: string,
  tool: ToolCallback | AiSdkTool,
  caller?: FastMCPToolOptions,
): FastMCPTool<never> | FastMCPTool {
  return withErrorPrefix(`toFastMCPTool: tool "${name}"`, () => {
    checkAiTool(tool);
    return 'source' in tool ? ofCallback(name, tool, caller) : ofAiTool(name, tool);
  });
}

function ofAiTool(name: string, tool: AiSdkTool): FastMCPTool {
  return {
    name,
    description: typeof tool.description === 'string' ? tool.description : undefined,
    parameters: standardSchemaOf(tool.inputSchema),
    execute: async (args, context = {}) => {
      try {
        const { output } = await runAiTool(name, tool, args, {
          signal: context.signal,
          confirm: (message) => askApproval(message, context),
          progress: (progress) => void context.reportProgress?.({ progress }).catch(ignore),
        });
        if (output === undefined) return { content: [] };
        return typeof output === 'string' ? output : toJsonText(output);
      } catch (error) {
        const reason =
          isObject(error) && typeof error.message !== 'string' ? toJsonText(error) : messageOf(error);
        return failure(name, new ToolError(reason));
      }
    },
  };
}

async function askApproval(message: string, { elicit, signal }: FastContext): Promise<boolean> {
  const question = { message, requestedSchema: { type: 'object', properties: {} } } as const;
  const answer = await elicit?.(question, { signal }).catch(ignore);
  if (!answer) throw new Error('It needs approval, and the user could not be asked.');
  return answer.action === 'accept';
}

function ofCallback(name: string, tool: ToolCallback, options: FastMCPToolOptions = {}): FastMCPTool {
  checkCaller(options);
  const { asCaller = true, ...caller } = options;
  // A callback written by hand belongs to no app, and so has no further rules to meet.
  const execute = (asCaller && originalOfCopy(tool)?.executeAsCaller) || ((...call) => tool.execute(...call));

  return {
    name,
    description: tool.description,
    annotations: tool.annotations,
    // The tool checks its arguments itself, after its guards.
    parameters: standardSchemaWith(withObjectFields(tool.inputSchema), (value) => ({ value })),
    execute: async (args, { signal, elicit, reportProgress, session } = {}) => {
      const thinned = new ThinnedProgress((progress) => void reportProgress?.(progress).catch(ignore));
      try {
        const { content, structuredContent } = await execute(args, {
          ...FOR_CLIENT,
          ...(asCaller ? callerOf(session, caller) : caller),
          signal,
          onProgress: thinned.report,
          onElicit:
            elicit && (async (question, options) => (await elicit(question as never, options)) as never),
        });
        const blocks = contentWithData({ content, structuredContent });
        return { content: blocks.map(plainBlock), ...(isObject(structuredContent) && { structuredContent }) };
      } catch (error) {
        if (error instanceof ToolError) return failure(name, error);
        // A callback written by hand has not masked its error, which may hold secrets.
        console.error(`Tool "${name}" failed`, error);
        return failure(name, new ToolError("See the server's log."));
      } finally {
        thinned.flush();
      }
    },
  };
}

function callerOf(session: unknown, given: Caller): Caller {
  const auth = callerIn(given).auth ?? asAuthInfo(session);
  const headers = isObject(session) && isObject(session.headers) ? session.headers : {};
  return {
    auth,
    skipGuards: given.skipGuards,
    request: requestForCall((given.request as object | undefined) ?? { user: session, headers, auth }),
  };
}

function failure(name: string, error: ToolError): ContentResult {
  const [first, ...rest] = errorResult(error, true).content;
  const lead = `Tool "${name}"`;
  const text = first?.type === 'text' ? first.text : undefined;
  const named = textBlock(text?.startsWith(lead) ? text : `${lead} failed: ${text ?? error.message}`);
  return {
    content: [named, ...(first && text === undefined ? [first] : []), ...rest].map(plainBlock),
    isError: true,
  };
}

/** FastMCP refuses a block that has annotations or metadata. */
function plainBlock({
  annotations: _annotations,
  _meta,
  ...block
}: ContentBlock): ContentResult['content'][number] {
  return block;
}
