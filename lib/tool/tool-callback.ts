import { bind, type Binding, perform, type Use } from '../call/call-chain.js';
import { delegatedOptions } from '../call/call-context.js';
import { LOCAL, type ToolResult } from '../call/call.types.js';
import { invoking, type Operation } from '../call/operation.js';
import { type Policy, STANDALONE } from '../call/policy.js';
import { inputSchemaOf, outputSchemaOf } from '../schema/schema.js';
import { withErrorPrefix } from '../support/errors.js';
import { withoutUndefined } from '../support/json.js';
import { quote } from '../support/text.js';
import { toResult } from './result.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

export interface ToolOperation extends Operation<ToolResult> {
  readonly definition: ToolDefinition;
}

export interface ToolBinding extends Binding<ToolResult> {
  readonly operation: ToolOperation;
}

// Not enumerable: a spread copy with another name or `execute` is a foreign callback.
const BINDING = Symbol('binding');

/** A callback that runs a binding. */
export function callbackOf(binding: ToolBinding): ToolCallback {
  const tool: ToolCallback = {
    ...binding.operation.definition,
    execute: (args, options) => perform(binding, args, options),
  };
  return Object.defineProperty(tool, BINDING, { value: binding });
}

/** A tool for the app's own code, or by default one that no app has taken over yet. */
export function createTool(operation: ToolOperation, policy: Policy = STANDALONE): ToolCallback {
  return callbackOf(bind(operation, policy, 'in-process'));
}

export function bindingOf(tool: ToolCallback): ToolBinding | undefined {
  return (tool as { [BINDING]?: ToolBinding })[BINDING];
}

/** Binds any callback for a use, by default under the policy that it has already. */
export function bindTool(tool: ToolCallback, use: Use, policy?: Policy): ToolBinding {
  const own = bindingOf(tool);
  const wanted = policy ?? own?.policy ?? STANDALONE;
  if (own?.policy === wanted && use === 'in-process') return own;
  // A tool of another app stays under that app's policy too.
  const isRebindable = own && (own.policy.standalone || own.policy === wanted);
  return bind(isRebindable ? own.operation : delegatingOperation(tool), wanted, use);
}

/** The operation of a callback that has to be called as it is, such as one written by hand. */
function delegatingOperation(tool: ToolCallback): ToolOperation {
  const displayName = toolDisplayName(tool.name);
  const input = withErrorPrefix(`${displayName}: inputSchema`, () => inputSchemaOf(tool.inputSchema));
  const output =
    tool.outputSchema &&
    withErrorPrefix(`${displayName}: outputSchema`, () => outputSchemaOf(tool.outputSchema));
  return {
    definition: toolDefinition(tool, input.json, tool.outputSchema),
    displayName,
    codeLocation: displayName,
    input,
    bypassInterceptors: true,
    invoke: invoking((args, call) => tool.execute(args, delegatedOptions(call))),
    finish: (value, call) => toResult(value, call, output),
  };
}

export function toolDisplayName(name: string): string {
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
