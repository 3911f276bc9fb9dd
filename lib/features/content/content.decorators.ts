import { type InputDecorator, markMethod } from '../../nest/decorators.js';
import type { ToolSchema } from '../../schema/schema.types.js';
import {
  COMPLETION_INPUT,
  completionOperation,
  type CompletionOptions,
  listOperation,
  promptOperation,
  type PromptOptions,
  type ResourceListOptions,
  resourceOperation,
  type ResourceOptions,
  type ResourceTemplateOptions,
  templateOperation,
} from './content.operations.js';

/** Serves what a method returns at a fixed URI: text, bytes, or data as JSON. */
export function Resource(options: ResourceOptions): InputDecorator<undefined> {
  return markMethod('resource', options, { build: resourceOperation });
}

/**
 * Serves the resources whose URIs match a template. Returning nothing means "not found".
 *
 * If the template's whole query is made of variables, as in `orders://all{?status,limit}`, a client may send
 * them in any order, and leave out one that has a default. A template that no URI could be matched against
 * stops the boot.
 */
export function ResourceTemplate<Input extends ToolSchema | undefined = undefined>(
  options: ResourceTemplateOptions<Input>,
): InputDecorator<Input> {
  return markMethod('template', options, { build: templateOperation });
}

/** Adds a template's resources to `resources/list`. The method returns an array of `{ uri, name }`. */
export function ResourceList(options: ResourceListOptions): InputDecorator<undefined> {
  return markMethod('list', options, { build: listOperation, isUntagged: true });
}

/** Makes a method a prompt. It returns a string, which is one user message, or the messages. */
export function Prompt<Input extends ToolSchema | undefined = undefined>(
  options: PromptOptions<Input> = {},
): InputDecorator<Input> {
  return markMethod('prompt', options, { build: promptOperation });
}

/**
 * Suggests values for an argument of a `prompt`, or a variable of a `uriTemplate`. The method takes a
 * `CompletionInput` and returns an array of strings, of which the first 100 are sent.
 */
export function Completion(options: CompletionOptions): InputDecorator<undefined> {
  return markMethod('completion', options, {
    build: completionOperation,
    inputSchema: COMPLETION_INPUT,
    isUntagged: true,
  });
}
