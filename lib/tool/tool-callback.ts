import { delegatedOptions } from './call-context.js';
import { withoutUndefined } from './json.js';
import { type Binding, type Invoker, invoking, type Operation, perform } from './operation.js';
import { toResult } from './result.js';
import { type Runtime, STANDALONE } from './runtime.js';
import { inputSchemaOf, outputSchemaOf } from './schema/schema.js';
import { LOCAL, quote } from './tool-name.js';
import { at } from './tool.error.js';
import type { ToolCallback, ToolDefinition, ToolResult } from './tool.types.js';

export interface ToolOperation extends Operation<ToolResult> {
  readonly definition: ToolDefinition;
}

export interface ToolBinding extends Binding<ToolResult> {
  readonly operation: ToolOperation;
}

// Not enumerable: a spread copy with another name or `execute` is a foreign callback.
const BINDING = Symbol('binding');

export function createTool(
  operation: ToolOperation,
  runtime: Runtime = STANDALONE,
  invoke: Invoker = operation.invoke,
): ToolCallback {
  const binding: ToolBinding = { operation, runtime, invoke };
  const tool: ToolCallback = {
    ...operation.definition,
    execute: (args, options) => perform(binding, args, options),
  };
  return Object.defineProperty(tool, BINDING, { value: binding });
}

export function bindingOf(tool: ToolCallback): ToolBinding | undefined {
  return (tool as { [BINDING]?: ToolBinding })[BINDING];
}

/** The operation with which a runtime takes a tool over. One that is not ours to rebind is called as it is. */
export function operationOf(tool: ToolCallback, runtime: Runtime): ToolOperation {
  const binding = bindingOf(tool);
  if (binding && (binding.runtime === STANDALONE || binding.runtime === runtime)) return binding.operation;

  const subject = toolSubject(tool.name);
  const input = at(`${subject}: inputSchema`, () => inputSchemaOf(tool.inputSchema));
  const output = tool.outputSchema && at(`${subject}: outputSchema`, () => outputSchemaOf(tool.outputSchema));
  return {
    definition: toolDefinition(tool, input.json, tool.outputSchema),
    subject,
    place: subject,
    input,
    opaque: true,
    invoke: invoking((args, call) => tool.execute(args, delegatedOptions(call))),
    finish: (value, call) => toResult(value, call, output),
  };
}

/** The tool itself, or for a callback written by hand, one that puts it on the call path. */
export function ownTool(tool: ToolCallback): ToolCallback {
  return bindingOf(tool) ? tool : createTool(operationOf(tool, STANDALONE));
}

/** A tool as MCP clients get it: behind its app's guards, even if it is a remote one. */
export function servedBinding(tool: ToolCallback): ToolBinding {
  const binding = bindingOf(ownTool(tool)) as ToolBinding;
  return tool.source === LOCAL ? binding : { ...binding, invoke: binding.runtime.guard(binding.operation) };
}

export function toolSubject(name: string): string {
  return `Tool ${quote(name)}`;
}

export function toolDefinition(
  fields: Partial<Omit<ToolDefinition, 'inputSchema' | 'outputSchema'>> & { name: string },
  inputSchema: ToolDefinition['inputSchema'],
  outputSchema?: ToolDefinition['outputSchema'],
): ToolDefinition {
  const { name, title, description, annotations, _meta, tags = [], scopes = [], source = LOCAL } = fields;
  const expose = fields.expose ?? source === LOCAL;
  return withoutUndefined({
    name,
    title,
    description,
    inputSchema,
    outputSchema,
    annotations,
    _meta,
    tags,
    scopes,
    source,
    expose,
  });
}
