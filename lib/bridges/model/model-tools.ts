import { z } from 'zod';
import { perform, wouldAsk } from '../../call/call-chain.js';
import type { InternalCallOptions } from '../../call/call-options.js';
import type { CallOptions, ToolProgress, ToolResult } from '../../call/call.types.js';
import { namesCaller } from '../../call/caller.js';
import type { ResultSource } from '../../call/kept-results.js';
import { STANDALONE } from '../../call/policy.js';
import { adviceOf, detailsOf, ToolError, toolNotFound } from '../../call/tool.error.js';
import { Approvals } from '../../features/approvals/approvals.js';
import { readResultTool, withLastStep } from '../../features/results/read-result.js';
import { ResultKeeper } from '../../features/results/result-keeper.js';
import { errorText, READ_RESULT, ResultPages } from '../../features/results/result-pages.js';
import { SearchTools } from '../../features/search/search-tools.js';
import { searchOf } from '../../features/search/tool-search.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { count } from '../../support/check-options.js';
import { withoutUndefined } from '../../support/json.js';
import { ignore } from '../../support/waiting.js';

import { ToolAccess } from '../../tool/tool-access.js';
import { bindingOf, refusing, type ToolTarget } from '../../tool/tool-binding.js';
import { bindTool } from '../../tool/tool-callback.js';
import type { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import {
  filterShape,
  matcher,
  optionsCheck,
  type SearchMode,
  searchMode,
  type ToolFilter,
} from '../../tool/tool-filter.js';
import { nameForModels } from '../../tool/tool-name.js';
import { isForModels } from '../../tool/tool-ui.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { contentForModels } from './model-content.js';
import { modelInput } from './model-schema.js';

/**
 * A tool in a form that the APIs of OpenAI, Anthropic, Google and Bedrock all take. `toAiSdkTools` follows
 * the same rules. A call is mapped back, and checked against the tool's real schema.
 *
 * - A name that starts with a digit, has a dot, or is over 64 characters long becomes a valid name that ends
 *   in a hash.
 * - A property such as `$top` or `ids[]` becomes `top` or `ids`.
 * - A union at the top of the schema becomes one object with the fields of all branches.
 * - A tuple of draft-07 and `nullable` are written in JSON Schema 2020-12, and every array gets `items`.
 * - A pattern with a lookaround, a back reference or a Unicode class moves to the field's description.
 * - An object that names no properties, such as the `arguments` of `call_tool`, may also be given as JSON
 *   text, since Gemini can write only `{}` there.
 * - A `$ref` to the schema's root or into a field becomes a `$ref` to an entry of `$defs`.
 * - Unused `$defs`, `$schema`, `x-` keywords, and titles that repeat a name are removed.
 *
 * Results are rewritten too, since a block that an API refuses would fail every later turn of the chat:
 *
 * - PNG, JPEG, GIF and WebP images of up to 3.75 MiB, and PDFs, are passed on. Any other file, audio
 *   included, becomes a sentence with its name, type and size.
 * - Every result has some text, and no blank text.
 *
 * These are the rules that the providers document or are reported to have. This package's tests check the
 * requests that the AI SDK's providers write, and do not send them.
 */
export interface ModelTool {
  readonly name: string;
  /** Never empty, since Bedrock refuses that. A tool that has none gets its title or its name. */
  readonly description: string;
  readonly inputSchema: JsonSchema & { type: 'object' };
  /** Takes what the model has written, and gives what it should read. Rejects with a `ToolError`. */
  execute(input: unknown, options?: { signal?: AbortSignal }): Promise<ToolResult>;
}

/**
 * Which tools a model gets, in what form, and as whom they are called. Filters go by the names in the
 * registry. Tools that are only for pages, with `ui.visibility: ['app']`, are always left out.
 */
export interface ModelToolsOptions extends ToolFilter, CallOptions {
  /**
   * Gives the model `search_tools`, `call_tool` and `call_read_only_tool` in place of the list. They find and
   * call exactly the tools that would have been listed. `search_tools` returns up to `limit` tools, which is
   * 5 by default and at most 20. `always` has names or globs of tools to list beside those three.
   */
  search?: SearchMode;
  /**
   * Cuts a longer result or error, and keeps the rest of a result and its files for `read_result` and for
   * uploads. The option of an endpoint follows the same rules. Default: no limit.
   *
   * How a result is cut:
   * - JSON is cut between the items of its longest list, and the first part keeps the fields around that
   *   list. Other text, and a list with an item that is too long by itself, is cut at a line end if possible.
   * - A sentence after each part says how much there is, and which `offset` comes next. Neither that sentence
   *   nor a short block beside the long one counts against the limit.
   * - A file that models do not read is replaced by a sentence with its name, its size and an id. The images
   *   and PDFs that models take stay, and at an endpoint so does audio. A PDF gets an id too.
   * - A cut result has no `structuredContent`, unless its tool has an `outputSchema`. An endpoint then lists
   *   that schema with one more form, `{ text, notice }`, so that no client refuses the result. A tool with a
   *   page keeps all of its data.
   * - The steps of an AI SDK run have the whole result. A result over `limits.maxResultBytes` still fails.
   *
   * How the rest is kept:
   * - It is in `store` for an hour, under an id that cannot be guessed. While the store is down, a result is
   *   still cut, and tells the model to ask for less.
   * - Only the caller who made the call can read it, and only while they hold the tool's scopes. All callers
   *   with no identity count as one caller, and have to pass the tool's guards to read.
   * - Each caller keeps 100 results or 32 MiB, and beyond that loses the oldest. In memory, all callers
   *   together keep 2,000 results or 256 MiB.
   * - `read_result` runs no tool middleware and emits no event.
   */
  maxResultChars?: number;
}

/** What a framework knows of one call. */
interface ToolRun {
  readonly signal?: AbortSignal;
  /** Set if the user has approved the call with this id. */
  readonly approvedId?: string;
  /** It gets the name of the tool that runs, which for `call_tool` is the one that was asked for. */
  readonly onProgress?: (progress: ToolProgress, name: string) => unknown;
}

/** A tool as a model is told of it, whatever the framework. */
interface OfferedTool {
  readonly name: string;
  readonly title?: string;
  readonly description: string;
  readonly inputSchema: JsonSchema;
  /** Gives the whole result. It rejects with the reason of `signal` if that has aborted. */
  execute(input: unknown, run?: ToolRun): Promise<ToolResult>;
  /** Whether the tool's `confirm` would ask the user about this input. */
  wouldAsk(input: unknown): Promise<boolean>;
  /** What the model may read of a result. */
  forModel(result: ToolResult): ToolResult;
}

/** The key in a result's `_meta` for the id under which it is kept. So a stored history is cut as its run was. */
const KEPT_AS = 'nestjs-mcp-tools/kept-as';

const shape = { ...filterShape, search: searchMode, maxResultChars: count };

const checks = {
  toAiSdkTools: optionsCheck('toAiSdkTools', { ...shape, approval: z.boolean() }),
  toModelTools: optionsCheck('toModelTools', shape),
};

/**
 * The provider's present tools, for any agent framework or model API. It is cheap: make them for each run.
 * {@link ModelTool} says how names, schemas and results are rewritten.
 */
export function toModelTools(provider: ToolCallbackProvider, options: ModelToolsOptions = {}): ModelTool[] {
  return offeredTools('toModelTools', provider, options).map(
    ({ name, description, inputSchema, execute, forModel }) => ({
      name,
      description,
      // A copy, since frameworks write to the schemas that they get.
      inputSchema: structuredClone(inputSchema) as ModelTool['inputSchema'],
      execute: async (input, { signal } = {}) => forModel(await execute(input, { signal })),
    }),
  );
}

/** The tools that a caller may offer a model. `bridge` is the name that an error about the options gives. */
export function offeredTools(
  bridge: keyof typeof checks,
  provider: ToolCallbackProvider,
  given: ModelToolsOptions & { approval?: boolean },
): OfferedTool[] {
  checks[bridge](given);
  const { source, tags, include, exclude, search, maxResultChars = Infinity, approval, ...options } = given;
  const isChosen = matcher({ source, tags, include, exclude });
  const isOffered = (tool: ToolCallback): boolean => isChosen(tool) && isForModels(tool);
  const access = new ToolAccess({
    isAppsOwn: options.skipGuards && !namesCaller(options),
    all: () => provider.getToolCallbacks().filter(isOffered),
    get: (name) => provider.getToolCallbacks().find((tool) => tool.name === name && isOffered(tool)),
  });

  const tools = access.listAtOnce(options);
  const ofApp = tools.find((tool) => bindingOf(tool)?.policy.standalone === false);
  const { policy = STANDALONE, caller: ofView } = (ofApp && bindingOf(ofApp)) ?? {};
  if (approval) Approvals.of(policy.runtime).checkStore();
  // If a tool has the reader's name, a long result is only cut.
  const keeps =
    maxResultChars < Infinity && tools.length > 0 && !tools.some(({ name }) => name === READ_RESULT);
  const reader = keeps ? readResultTool(policy) : undefined;
  const searchTools = search
    ? new SearchTools(search, {
        policy,
        search: searchOf(provider),
        tools: (caller) => access.list(caller),
        find: (name, args) => access.resolve(name, args, options),
      })
    : undefined;

  /** A tool may have been removed since the model was told of it. Its call is then refused, and still emits its event. */
  const targetOf = async (tool: ToolCallback, args: unknown): Promise<ToolTarget> => {
    if (tool === reader) return { binding: { ...bindTool(tool, 'in-process'), caller: ofView }, args };
    return (
      (await searchTools?.targetOf(tool.name, args, options)) ?? {
        binding:
          (await access.resolve(tool.name, args, options)) ??
          refusing(bindTool(tool, 'in-process'), toolNotFound(tool.name)),
        args,
      }
    );
  };
  const keep = async (result: ToolResult, source: ResultSource): Promise<ToolResult> => {
    const pages = ResultPages.of(result, maxResultChars);
    const id = pages && (await ResultKeeper.of(policy.runtime).keep(pages, source, maxResultChars));
    return pages ? { ...result, _meta: withoutUndefined({ ...result._meta, [KEPT_AS]: id }) } : result;
  };

  return [...(searchTools?.listed(tools) ?? tools), ...(reader ? [reader] : [])].map((tool) => {
    const { schema, restore } = modelInput(tool.inputSchema);
    // A search returns schemas, and one that is cut would be of no use. The reader's parts fit already.
    const maxChars = tool === reader || searchTools?.isSearch(tool) ? Infinity : maxResultChars;
    return {
      name: nameForModels(tool.name),
      title: tool.title,
      description: tool.description?.trim() ? tool.description : tool.title?.trim() || tool.name,
      inputSchema: schema,
      forModel: (result) => resultForModels(result, maxChars),
      async wouldAsk(input) {
        // A name that leads to no tool is left to the call, which says so.
        const target = await targetOf(tool, restore(input)).catch(ignore);
        return Boolean(target && (await wouldAsk(target.binding, target.args, options)));
      },
      async execute(input, { signal: ownSignal, approvedId, onProgress } = {}) {
        const signals = [ownSignal, options.signal].filter((signal) => signal !== undefined);
        const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
        const { binding, args } = await targetOf(tool, restore(input));
        const { name } = binding.operation.definition;
        const callOptions: InternalCallOptions = {
          ...options,
          signal,
          isParsedElsewhere: true,
          isForModel: true,
          onProgress: onProgress ? (progress) => onProgress(progress, name) : options.onProgress,
          useApproval:
            approvedId === undefined
              ? undefined
              : (call) => Approvals.of(policy.runtime).use(call, approvedId, args),
        };
        return perform(reader ? withLastStep(binding, keep) : binding, args, callOptions).catch(
          (error: ToolError) => {
            ownSignal?.throwIfAborted();
            // A model reads only the message. The cause is left out, since apps send the steps of a run to their users.
            throw new ToolError(errorText(error, maxChars), { ...adviceOf(error), ...detailsOf(error) });
          },
        );
      },
    };
  });
}

function resultForModels(whole: ToolResult, maxChars: number): ToolResult {
  const pages = maxChars < Infinity ? ResultPages.of(whole, maxChars) : undefined;
  const result = pages
    ? { content: pages.shown(whole._meta?.[KEPT_AS] as string | undefined).content }
    : whole;
  return { ...result, content: contentForModels(result) };
}
