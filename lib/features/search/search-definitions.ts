import { inputSchemaOf } from '../../schema/schema.js';
import type { Schema } from '../../schema/schema.types.js';
import type { ToolOptions } from '../../tool/tool.options.js';
import { DEFAULT_LIMIT } from './tool-search.js';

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
