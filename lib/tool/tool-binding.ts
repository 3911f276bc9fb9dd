import type { Binding } from '../call/call-chain.js';
import type { ToolResult } from '../call/call.types.js';
import type { Operation } from '../call/operation.js';
import type { ToolError } from '../call/tool.error.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

export interface ToolOperation extends Operation<ToolResult> {
  readonly kind: 'tool';
  readonly definition: ToolDefinition;
  /** What its remote server's pages call it, if they are served onward. */
  readonly nameInPages?: string;
}

export interface ToolBinding extends Binding<ToolResult> {
  readonly operation: ToolOperation;
}

/** What a request comes down to. */
export interface ToolTarget {
  readonly binding: ToolBinding;
  readonly args: unknown;
}

/** A binding whose call fails at once, and still has its event. */
export function refusing(binding: ToolBinding, error: ToolError): ToolBinding {
  return { ...binding, invoke: () => Promise.reject(error) };
}

/** As in package.json. A test holds the two together. */
export const PACKAGE_VERSION = '0.3.0';

/**
 * One process may load both the ESM and the CommonJS build, which then share bindings. Another version of the
 * package has another key, and calls our tools as it would those written by hand.
 */
export const BINDING = Symbol.for(`nestjs-mcp-tools@${PACKAGE_VERSION}.binding`);

/** What a callback of ours carries. Reading it loads no more of the package, which the FastMCP bridge relies on. */
export interface Bound {
  readonly binding: ToolBinding;
  /** Like `execute`, under the rules of `registry.for` for the caller in the options. */
  readonly executeAsCaller: ToolCallback['execute'];
}

function boundOf(tool: ToolCallback): Bound | undefined {
  return (tool as { [BINDING]?: Bound })[BINDING];
}

/** The same on the `execute` of such a callback, where a copy such as `{ ...tool, name }` still has it. */
export function originalOfCopy(tool: ToolCallback): Bound | undefined {
  return (tool.execute as { [BINDING]?: Bound })[BINDING];
}

export function bindingOf(tool: ToolCallback): ToolBinding | undefined {
  return boundOf(tool)?.binding;
}
