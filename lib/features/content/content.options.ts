import type { Annotations } from '@modelcontextprotocol/server';
import type { ToolSchema } from '../../schema/schema.types.js';
import type { CommonOptions } from '../../tool/tool.options.js';

/** The options of `@Resource`. */
export interface ResourceOptions extends CommonOptions {
  uri: string;
  /** Default: `text/plain` for a string, `application/octet-stream` for bytes, and otherwise `application/json`. */
  mimeType?: string;
  annotations?: Annotations;
}

/** The options of `@ResourceTemplate`. */
export interface ResourceTemplateOptions<
  Input extends ToolSchema | undefined = ToolSchema | undefined,
> extends Omit<ResourceOptions, 'uri'> {
  /** An RFC 6570 template, such as `orders://{id}`. Its variables are the method's input. */
  uriTemplate: string;
  inputSchema?: Input;
}

/** The options of `@ResourceList`. */
export type ResourceListOptions = Pick<CommonOptions, 'timeoutMs'> & {
  /** The `uriTemplate` whose resources the method lists. */
  uriTemplate: string;
};

/** The options of `@Prompt`. */
export interface PromptOptions<
  Input extends ToolSchema | undefined = ToolSchema | undefined,
> extends CommonOptions {
  inputSchema?: Input;
}

/** The options of `@Completion`: an argument of a prompt, or a variable of a resource template. */
export type CompletionOptions = Pick<CommonOptions, 'timeoutMs'> & { argument: string } & (
    { prompt: string; uriTemplate?: never } | { uriTemplate: string; prompt?: never }
  );

/** What a `@Completion` method gets. */
export interface CompletionInput {
  /** What the user has typed so far. */
  value: string;
  /** The arguments that the user has already filled in. */
  arguments: Record<string, string>;
}
