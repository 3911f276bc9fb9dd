import type { Tool } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Call } from '../../tool/call.js';
import { count, texts } from '../../tool/check-options.js';
import { isObject, type JsonObject, toJson } from '../../tool/json.js';
import { typesOf } from '../../tool/schema/json-schema-tree.js';
import type { JsonSchema } from '../../tool/schema/schema.types.js';
import { readInput } from '../../tool/operation.js';
import type { Runtime } from '../../tool/runtime.js';
import { inputSchemaOf, outputSchemaOf } from '../../tool/schema/schema.js';
import { createTool, toolDefinition } from '../../tool/tool-callback.js';
import { quote } from '../../tool/tool-name.js';
import { at } from '../../tool/tool.error.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { type ListEntry, readListedTool } from './listed-tool.js';
import { remoteResult } from './remote-result.js';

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
  readonly runtime: Runtime;
  readonly timeoutMs?: number;
  /** The name under which the app knows a tool. */
  nameOf(remoteName: string): string;
  /** Resolves to the server's answer, unchecked. */
  send(tool: Tool, args: JsonObject, call: Call): Promise<unknown>;
}

/** Throws if one of the entry's schemas cannot be used. */
export function remoteTool(entry: ListEntry, source: ToolSource): ToolCallback {
  const { outputSchema, ...listed } = readListedTool(entry);
  const { name: server, expose, tags, timeoutMs, maxResultBytes } = source;
  const input = at('inputSchema', () => inputSchemaOf(listed.inputSchema));
  const output = outputSchema && at('outputSchema', () => outputSchemaOf(outputSchema));
  const fields = { ...listed, name: source.nameOf(listed.name), source: server, expose, tags };
  const subject = `Tool ${quote(listed.name)} of server ${quote(server)}`;
  return createTool(
    {
      definition: toolDefinition(fields, input.json, output?.json),
      subject,
      place: subject,
      // Checked as the server will get them: a `Date` is text by then.
      input: {
        json: input.json,
        parse: (args) => input.parse(withoutNeedlessNulls(toJson(args), input.json)),
      },
      timeoutMs,
      maxResultBytes,
      opaque: true,
      invoke: async (call) => {
        const args = (await readInput(call)) as JsonObject;
        call.throwIfAborted();
        return source.send(listed, args, call);
      },
      finish: (answer, call) => remoteResult(answer, call, output),
    },
    source.runtime,
  );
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
