import type { Tool } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Call } from '../../call/call.js';
import { readInput } from '../../call/operation.js';
import { typesOf } from '../../schema/json-schema-tree.js';
import { inputSchemaOf, outputSchemaOf } from '../../schema/schema.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { count, texts } from '../../support/check-options.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, type JsonObject, toJson } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { createTool, toolDefinition } from '../../tool/tool-callback.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { type ListEntry, readListedTool } from './listed-tool.js';
import { remoteResult } from './remote-result.js';
import { confirmationFor, type ToolOverrides } from './tool-overrides.js';

/** Which of a remote server's tools the app takes, and how. */
export interface RemoteToolOptions {
  /** Takes only these tools: names or globs, as the server has them. Default: all. */
  include?: readonly string[];
  /** Leaves these tools out, whatever `include` says. */
  exclude?: readonly string[];
  /** Overrides `limits.maxResultBytes`. */
  maxResultBytes?: number;
  /** Serves the tools onward to this app's MCP clients, behind its guards. Default: `false`. */
  expose?: boolean;
  /** Given to each of the tools, for `registry.list` and endpoints. */
  tags?: readonly string[];
}

export const remoteToolOptions = {
  include: texts,
  exclude: texts,
  maxResultBytes: count,
  expose: z.boolean(),
  tags: texts,
};

/** A server, as its tools see it. */
export interface ToolSource extends RemoteToolOptions {
  readonly name: string;
  readonly timeoutMs?: number;
  readonly tools?: ToolOverrides;
  /** The name under which the app knows a tool. */
  nameOf(remoteName: string): string;
  /** Resolves to the server's answer, unchecked. */
  send(tool: Tool, args: JsonObject, call: Call): Promise<unknown>;
}

/** Throws if one of the entry's schemas cannot be used. */
export function remoteTool(entry: ListEntry, source: ToolSource): ToolCallback {
  const { outputSchema, ...listed } = readListedTool(entry);
  const { name: server, expose, tags, timeoutMs, maxResultBytes } = source;
  const input = withErrorPrefix('inputSchema', () => inputSchemaOf(listed.inputSchema));
  const output = outputSchema && withErrorPrefix('outputSchema', () => outputSchemaOf(outputSchema));
  const fields = { ...listed, name: source.nameOf(listed.name), source: server, expose, tags };
  const displayName = `Tool ${quote(listed.name)} of server ${quote(server)}`;
  return createTool({
    kind: 'tool',
    confirm: confirmationFor(listed.name, source.tools),
    definition: toolDefinition(fields, input.json, output?.json),
    displayName,
    codeLocation: displayName,
    // Checked as the server will get them: a `Date` is text by then.
    input: {
      json: input.json,
      parse: (args) => input.parse(withoutNeedlessNulls(toJson(args), input.json)),
    },
    timeoutMs,
    maxResultBytes,
    bypassInterceptors: true,
    invoke: async (call, given) => {
      const args = (await readInput(call, given)) as JsonObject;
      call.throwIfAborted();
      return source.send(listed, args, call);
    },
    finish: (answer, call) => remoteResult(answer, call, output),
  });
}

/** Models send `null` for a field that they mean to leave out. Where the schema takes none, that is the one reading. */
function withoutNeedlessNulls(args: unknown, schema: JsonSchema): unknown {
  const { properties } = schema;
  if (!isObject(args) || !isObject(properties)) return args;
  for (const name in args) {
    if (args[name] === null && typesOf(properties[name], schema)?.has('null') === false) delete args[name];
  }
  return args;
}
