import type { Tool } from '@modelcontextprotocol/client';
import picomatch from 'picomatch';
import { z } from 'zod';
import type { Call } from '../../tool/call.js';
import { count, texts } from '../../tool/check-options.js';
import { type JsonObject, toJson } from '../../tool/json.js';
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
      input: { json: input.json, parse: (args) => input.parse(toJson(args)) },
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

/** Whether `include` and `exclude` let a name through. A name is no path: `*` matches any text. */
export function selection({ include, exclude = [] }: RemoteToolOptions): (name: string) => boolean {
  const flat = (text: string): string => text.replace(/[/\\\n\r\u2028\u2029.]/g, (sign) => encodeSign(sign));
  const matcher = (patterns: readonly string[]): ((name: string) => boolean) => {
    const matches = picomatch(patterns.map(flat), { nonegate: true });
    return (name) => patterns.includes(name) || matches(flat(name));
  };
  const [included, excluded] = [include && matcher(include), matcher(exclude)];
  return (name) => (included?.(name) ?? true) && !excluded(name);
}

/** A character from the private use area, which means nothing to a glob. */
function encodeSign(sign: string): string {
  return String.fromCharCode(0xe000 + (sign.charCodeAt(0) & 0xff));
}
