import type { Call } from '../../call/call.js';
import type { Caller } from '../../call/call.types.js';
import { readInput } from '../../call/operation.js';
import { barePolicy, type Policy } from '../../call/policy.js';
import { ToolError, toolNotFound } from '../../call/tool.error.js';
import { leanSchema } from '../../schema/json/profiles.js';
import { inputSchemaOf } from '../../schema/schema.js';
import type { Schema } from '../../schema/schema.types.js';
import { isObject, nestsDeeperThan } from '../../support/json.js';
import { bindingOf, refusing, type ToolBinding, type ToolTarget } from '../../tool/tool-binding.js';
import { createTool } from '../../tool/tool-callback.js';
import { type SearchMode, selection, type ToolRanking } from '../../tool/tool-filter.js';
import { isForModels } from '../../tool/tool-ui.js';
import { localTool, type ToolOptions } from '../../tool/tool.options.js';
import type { ToolCallback, ToolDefinition } from '../../tool/tool.types.js';
import { DEFAULT_LIMIT } from './tool-search.js';

/** The tools that an endpoint or a bridge would have listed. */
export interface Searched {
  readonly policy: Policy;
  readonly search: ToolRanking;
  tools(caller: Caller): readonly ToolCallback[] | Promise<readonly ToolCallback[]>;
  find(
    name: string,
    args: unknown,
    caller: Caller,
  ): ToolBinding | undefined | Promise<ToolBinding | undefined>;
  /** For the event of a call to a tool that exists, but not for its caller. */
  sourceOf?(name: string): string | undefined;
}

/**
 * Stands in for a list of tools. A call to `call_tool` is not a call that makes another: it is looked up as the call
 * to the tool that it names, which therefore has its own scopes, guards, questions, task and event.
 */
export class SearchTools {
  private readonly own = new Map<string, ToolCallback>();
  private readonly isAlwaysListed: (name: string) => boolean;
  private readonly lists = new WeakMap<readonly ToolCallback[], readonly ToolCallback[]>();

  constructor(
    mode: SearchMode,
    private readonly searched: Searched,
  ) {
    this.isAlwaysListed = selection({ include: (typeof mode === 'object' && mode.always) || [] });
    const policy = barePolicy(searched.policy);
    for (const [options, input] of searchDefinitions()) {
      // The two that make calls run themselves only to say what is wrong with their arguments.
      const run =
        options.name === SEARCH_TOOLS ? { invoke: this.search, isSilent: true } : { invoke: readInput };
      this.own.set(
        options.name,
        createTool(localTool(options, { codeLocation: options.name, input, ...run }), policy),
      );
    }
  }

  /** What is listed in place of `tools`. The same list gives the same array. */
  listed(tools: readonly ToolCallback[]): readonly ToolCallback[] {
    const list = this.lists.get(tools) ?? [
      ...this.own.values(),
      ...tools.filter(({ name }) => this.isAlwaysListed(name) && !this.own.has(name)),
    ];
    this.lists.set(tools, list);
    return list;
  }

  isSearch(tool: ToolCallback): boolean {
    return tool === this.own.get(SEARCH_TOOLS);
  }

  /** The name of the tool that a call is for, if that can be told without reading its arguments by their schema. */
  nameMeantBy(called: string, args: unknown): unknown {
    if (!this.own.has(called)) return called;
    return called !== SEARCH_TOOLS && isObject(args) ? args.name : undefined;
  }

  /** The call that a call to one of the three stands for, or `undefined` for any other name. */
  async targetOf(called: string, given: unknown, caller: Caller): Promise<ToolTarget | undefined> {
    const tool = this.own.get(called);
    if (!tool) return undefined;
    const own = bindingOf(tool)!;
    const { maxDepth } = own.policy.runtime.limits;
    const parsed = called === SEARCH_TOOLS ? undefined : await own.operation.input.parse(given);
    if (!parsed || parsed.issues) return { binding: own, args: given };

    const { name, arguments: args } = parsed.value as { name: string; arguments?: unknown };
    const found = await this.searched.find(name, args, caller);
    if (!found || !isForModels(found.operation.definition)) return { binding: this.missing(name, own), args };
    const { definition, displayName } = found.operation;
    if (called === CALL_READ_ONLY_TOOL && !isReadOnly(definition)) {
      const message = `${displayName} is not read-only, and has not run. Call it with ${CALL_TOOL}.`;
      return { binding: refusing(found, new ToolError(message, { code: 'FORBIDDEN' })), args };
    }
    // An endpoint has checked the depth of the request, but could not see into arguments that came as JSON text.
    if (nestsDeeperThan(args, maxDepth)) {
      const message = `${displayName} got invalid arguments: nested more than ${maxDepth} levels deep`;
      return { binding: refusing(found, new ToolError(message, { code: 'INVALID_ARGUMENTS' })), args };
    }
    return { binding: found, args };
  }

  /** Has the name that was asked for, so that its event is that of any call to an unknown tool. */
  private missing(name: string, own: ToolBinding): ToolBinding {
    const definition = {
      ...own.operation.definition,
      name,
      source: this.searched.sourceOf?.(name) as string,
    };
    const { message, code } = toolNotFound(name);
    const error = new ToolError(`${message} Find one with ${SEARCH_TOOLS}.`, { code });
    return refusing({ ...own, operation: { ...own.operation, definition } }, error);
  }

  /** It stands for `tools/list`, and so meets no middleware and emits no event. */
  private readonly search = async (call: Call, args: unknown): Promise<object> => {
    const { query, limit } = (await readInput(call, args)) as { query: string; limit?: number };
    const tools = await this.searched.tools(call.caller);
    const found = await this.searched.search.among(tools, query, { limit });
    return found.length > 0
      ? { tools: found.map(entryOf) }
      : { tools: [], next: 'No tool matches. Search again with other or more general words.' };
  };
}

function entryOf(tool: ToolDefinition): object {
  const { name, title, description = title, inputSchema } = tool;
  const callWith = isReadOnly(tool) ? CALL_READ_ONLY_TOOL : CALL_TOOL;
  return { name, description, inputSchema: leanSchema(inputSchema), callWith };
}

function isReadOnly({ annotations }: ToolDefinition): boolean {
  return annotations?.readOnlyHint === true;
}

export const SEARCH_TOOLS = 'search_tools';
export const CALL_READ_ONLY_TOOL = 'call_read_only_tool';
export const CALL_TOOL = 'call_tool';

const MAX_LIMIT = 20;

const QUERY = {
  type: 'object',
  properties: {
    query: { type: 'string', description: 'What you want to do, in a few words, or the name of a tool.' },
    limit: { type: 'integer', minimum: 1, maximum: MAX_LIMIT, default: DEFAULT_LIMIT },
  },
  required: ['query'],
};

const CALL = {
  type: 'object',
  properties: {
    name: { type: 'string', description: `The name that ${SEARCH_TOOLS} gave.` },
    arguments: { type: 'object', description: "The tool's input, as its inputSchema describes it." },
  },
  required: ['name'],
  // Arguments that a model has put beside the name would be lost in silence.
  additionalProperties: false,
};

let inputs: Record<'query' | 'call', Schema> | undefined;

/** The three tools that stand in for a list. A host asks the user by their annotations, so two of them make calls. */
export function searchDefinitions(): [options: ToolOptions & { name: string }, input: Schema][] {
  inputs ??= { query: inputSchemaOf(QUERY), call: inputSchemaOf(CALL) };
  return [
    [
      {
        name: SEARCH_TOOLS,
        title: 'Search for tools',
        description:
          'Finds tools for a task. There are many more tools than are listed, so search before you say that something cannot be done. Each result has a name, an inputSchema, and in callWith the tool that calls it.',
        annotations: { readOnlyHint: true, openWorldHint: false },
      },
      inputs.query,
    ],
    [
      {
        name: CALL_READ_ONLY_TOOL,
        title: 'Call a read-only tool',
        description: `Calls a tool that ${SEARCH_TOOLS} has found, and that changes nothing. It refuses any other.`,
        annotations: { readOnlyHint: true, openWorldHint: true },
      },
      inputs.call,
    ],
    [
      {
        name: CALL_TOOL,
        title: 'Call a tool',
        description: `Calls any tool that ${SEARCH_TOOLS} has found, also one that changes or deletes data.`,
        annotations: {
          readOnlyHint: false,
          destructiveHint: true,
          idempotentHint: false,
          openWorldHint: true,
        },
      },
      inputs.call,
    ],
  ];
}
