import type { Binding } from '../call/call-chain.js';
import type { ToolResult } from '../call/call.types.js';
import type { Operation } from '../call/operation.js';
import type { ToolError } from '../call/tool.error.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

export interface ToolOperation extends Operation<ToolResult> {
  readonly kind: 'tool';
  readonly definition: ToolDefinition;
  /** The name by which its remote server's MCP Apps call it. Set only if those apps are served to our clients. */
  readonly nameInPages?: string;
}

export interface ToolBinding extends Binding<ToolResult> {
  readonly operation: ToolOperation;
}

/** The tool that a request is going to call, and the arguments for it. */
export interface ToolTarget {
  readonly binding: ToolBinding;
  readonly args: unknown;
}

/** The same binding, but its call fails at once with this error. Unlike a plain throw, that still emits an event. */
export function refusing(binding: ToolBinding, error: ToolError): ToolBinding {
  return { ...binding, invoke: () => Promise.reject(error) };
}

/** As in package.json. A test checks that the two are equal. */
export const PACKAGE_VERSION = '0.3.0';

/**
 * The key of a callback's internals. The ESM and the CommonJS build share it, as one process may load both. Another
 * version of the package has another key, and so treats our tools as written by hand.
 */
export const BINDING = Symbol.for(`nestjs-mcp-tools@${PACKAGE_VERSION}.binding`);

/** What our own callbacks carry. This file imports only types, so the FastMCP bridge loads no MCP SDK to read it. */
export interface CallbackInternals {
  readonly binding: ToolBinding;
  /** Like `execute`, but with the guards and visibility that `registry.for` would apply to the caller in the options. */
  readonly executeAsCaller: ToolCallback['execute'];
}

/** The internals of the callback that `tool.execute` came from. They survive a copy such as `{ ...tool, name }`. */
export function originalOfCopy(tool: ToolCallback): CallbackInternals | undefined {
  return (tool.execute as { [BINDING]?: CallbackInternals })[BINDING];
}

/** The binding of a callback that this package made. A copy, or a callback written by hand, has none. */
export function bindingOf(tool: ToolCallback): ToolBinding | undefined {
  return (tool as { [BINDING]?: CallbackInternals })[BINDING]?.binding;
}
