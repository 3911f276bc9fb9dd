import { bind, perform, type Use, withVisibility } from '../call/call-chain.js';
import { delegatedOptions } from '../call/call-context.js';
import { type Caller, LOCAL } from '../call/call.types.js';
import { namesCaller } from '../call/caller.js';
import { invoking } from '../call/operation.js';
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
  type Bound,
  originalOfCopy,
  type ToolBinding,
  type ToolOperation,
} from './tool-binding.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

const bindings = new WeakMap<Policy, Record<Use, WeakMap<ToolCallback, ToolBinding>>>();

/** A callback that runs a binding. */
export function callbackOf(binding: ToolBinding): ToolCallback {
  const execute: ToolCallback['execute'] = (args, options) =>
    perform(bindTool(tool, useFor(options)), args, options);
  const tool: ToolCallback = {
    ...binding.operation.definition,
    execute,
  };
  const bound: Bound = {
    binding,
    executeAsCaller: (args, options) => perform(withVisibility(bindTool(tool, 'served')), args, options),
  };
  Object.assign(execute, { [BINDING]: bound });
  // Not enumerable, since a spread copy with another name or `execute` is another tool.
  return Object.defineProperty(tool, BINDING, { value: bound });
}

/** A tool for the app's own code, or by default one that no app has taken over yet. */
export function createTool(operation: ToolOperation, policy: Policy = STANDALONE): ToolCallback {
  return callbackOf(bind(operation, policy, 'in-process'));
}

/** A call that names a caller meets the guards of any tool. */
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
  // A tool of another app stays under that app's policy too, and one of a caller's view stays that caller's.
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
 * The operation of a callback that has to be called as it is, such as one written by hand. `isUnguarded` says that it is
 * served with no app's rules around it, so a copy of an app's tool has to meet those of the original.
 */
function delegatingOperation(tool: ToolCallback, isUnguarded: boolean): ToolOperation {
  const displayName = toolDisplayName(tool.name);
  const input = withErrorPrefix(`${displayName}: inputSchema`, () => inputSchemaOf(tool.inputSchema));
  const output =
    tool.outputSchema &&
    withErrorPrefix(`${displayName}: outputSchema`, () => outputSchemaOf(tool.outputSchema));
  const aliased = originalOfCopy(tool);
  const execute: ToolCallback['execute'] =
    (isUnguarded && aliased?.executeAsCaller) || ((...call) => tool.execute(...call));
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
    invoke: invoking((args, call) => execute(args, delegatedOptions(call))),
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
  const {
    name,
    title,
    description,
    icons,
    annotations,
    _meta,
    tags = [],
    scopes = [],
    source = LOCAL,
  } = fields;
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
