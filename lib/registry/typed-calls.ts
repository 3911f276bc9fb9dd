import type { CallOptions, ToolResult } from '../call/call.types.js';

/** The `input` and `output` of remote tools, by name. The file that `nestjs-mcp-tools sync` writes fills it in. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- declarations are merged into it
export interface RemoteToolTypes {}

// These are tables, and not conditional types, since those would refuse every call whose name is a type parameter.
type ArgumentsByName = {
  [Name in keyof RemoteToolTypes]: RemoteToolTypes[Name] extends { input: infer Input }
    ? Record<never, never> extends Input
      ? [args?: Input, options?: CallOptions]
      : [args: Input, options?: CallOptions]
    : never;
} & ForOtherNames<[args?: unknown, options?: CallOptions]>;

type ResultsByName = {
  [Name in keyof RemoteToolTypes]: RemoteToolTypes[Name] extends { output: infer Output }
    ? ToolResult & { structuredContent: Output }
    : ToolResult;
} & ForOtherNames<ToolResult>;

/** A name such as `valueOf` would otherwise find the method that every object has. */
// eslint-disable-next-line @typescript-eslint/no-wrapper-object-types -- only its keys are used
type ForOtherNames<Value> = Record<string, Value> & Record<keyof Object, Value>;

/** What follows the name in a call: the tool's arguments and the options. Checked for a tool that has been synced. */
export type ToolCallParameters<Name extends string> = ArgumentsByName[Name];

/** A tool's result. Its `structuredContent` has a type if the tool has been synced, and has an `outputSchema`. */
export type ToolResultOf<Name extends string> = ResultsByName[Name];
