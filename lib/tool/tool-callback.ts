import { bind, perform, type Use, withVisibility } from '../call/call-chain.js';
import { delegatedOptions } from '../call/call-context.js';
import { type Caller, LOCAL } from '../call/call.types.js';
import { namesCaller } from '../call/caller.js';
import { invokerOf } from '../call/operation.js';
import { type Policy, STANDALONE } from '../call/policy.js';
import { inputSchemaOf, outputSchemaOf } from '../schema/schema.js';
import { withErrorPrefix } from '../support/errors.js';
import { withoutUndefined } from '../support/json.js';
import { quote } from '../support/text.js';
import { headerMarkProblem } from './header-marks.js';
import { failureIn, toResult } from './result.js';
import {
  BINDING,
  bindingOf,
  type CallbackInternals,
  originalOfCopy,
  type ToolBinding,
  type ToolOperation,
} from './tool-binding.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

/** The bindings that `bindTool` has made, so that each is made once. */
const bindings = new WeakMap<Policy, Record<Use, WeakMap<ToolCallback, ToolBinding>>>();

/** The public `ToolCallback` for a binding. */
export function callbackOf(binding: ToolBinding): ToolCallback {
  const execute: ToolCallback['execute'] = (args, options) =>
    perform(bindTool(tool, useFor(options)), args, options);
  const tool: ToolCallback = { ...binding.operation.definition, execute };
  const internals: CallbackInternals = {
    binding,
    executeAsCaller: (args, options) => perform(withVisibility(bindTool(tool, 'served')), args, options),
  };
  Object.assign(execute, { [BINDING]: internals });
  // Not enumerable, since a spread copy with another name or `execute` is another tool.
  return Object.defineProperty(tool, BINDING, { value: internals });
}

/** Makes a callback of an operation. Without a policy, it is standalone until an app registers it. */
export function createTool(operation: ToolOperation, policy: Policy = STANDALONE): ToolCallback {
  return callbackOf(bind(operation, policy, 'in-process'));
}

/** A call that names a caller counts as served, so that it passes the app's guards even for a remote tool. */
export function useFor(options: Caller | undefined): Use {
  return namesCaller(options) ? 'served' : 'in-process';
}

/** Binds any callback for a use, by default under the policy that it has already. */
export function bindTool(tool: ToolCallback, use: Use, policy?: Policy): ToolBinding {
  const own = bindingOf(tool);
  const wanted = policy ?? own?.policy ?? STANDALONE;
  const isSameForAllUses = own?.caller !== undefined || tool.source === LOCAL;
  if (own?.policy === wanted && (use === 'in-process' || isSameForAllUses)) return own;

  const known = bindings.get(wanted) ?? { 'in-process': new WeakMap(), served: new WeakMap() };
  let binding = known[use].get(tool);
  if (binding) return binding;
  // A tool of another app or of a caller's view is wrapped, not rebound, so it also keeps that policy or caller.
  const isRebindable = own && !own.caller && (own.policy.standalone || own.policy === wanted);
  binding = bind(
    isRebindable ? own.operation : delegatingOperation(tool, use === 'served' && wanted.standalone),
    wanted,
    use,
  );
  bindings.set(wanted, known);
  known[use].set(tool, binding);
  return binding;
}

/**
 * An operation that calls a callback's own `execute`, as for one written by hand. With `isServedWithoutApp`, no app's
 * guards are around it, so a copy of an app's tool is called with the guards and visibility of the original.
 */
function delegatingOperation(tool: ToolCallback, isServedWithoutApp: boolean): ToolOperation {
  const displayName = toolDisplayName(tool.name);
  const input = withErrorPrefix(`${displayName}: inputSchema`, () => inputSchemaOf(tool.inputSchema));
  const output =
    tool.outputSchema &&
    withErrorPrefix(`${displayName}: outputSchema`, () => outputSchemaOf(tool.outputSchema));
  const aliased = originalOfCopy(tool);
  const execute: ToolCallback['execute'] =
    (isServedWithoutApp && aliased?.executeAsCaller) || ((...call) => tool.execute(...call));
  const isRemote = (tool.source ?? LOCAL) !== LOCAL;
  return {
    kind: 'tool',
    isAlias: aliased !== undefined,
    definition: toolDefinition(tool, input.json, tool.outputSchema),
    displayName,
    codeLocation: displayName,
    input,
    interceptors: aliased?.binding.runsInterceptors ? 'inside' : isRemote ? 'endpoint' : 'around',
    failureIn,
    invoke: invokerOf((args, call) => execute(args, delegatedOptions(call))),
    finish: (value, call) => toResult(value, call, output),
  };
}

export function toolDisplayName(name: string): string {
  return `Tool ${quote(name)}`;
}

/** Picks a definition's fields out of options or a callback, and fills in the defaults. */
export function toolDefinition(
  fields: Partial<Omit<ToolDefinition, 'inputSchema' | 'outputSchema'>> & { name: string },
  inputSchema: ToolDefinition['inputSchema'],
  outputSchema?: ToolDefinition['outputSchema'],
): ToolDefinition {
  const { name, title, description, icons, annotations, _meta } = fields;
  const { tags = [], scopes = [], source = LOCAL } = fields;
  const problem = source === LOCAL && headerMarkProblem(inputSchema);
  if (problem) throw new Error(`The inputSchema of ${quote(name)}: ${problem}`);
  const expose = fields.expose ?? source === LOCAL;
  return withoutUndefined({
    name,
    title,
    description,
    icons,
    inputSchema,
    outputSchema,
    annotations,
    _meta,
    tags,
    scopes,
    source,
    expose,
    task: fields.task === true || fields.task === 'required' ? fields.task : undefined,
  });
}
