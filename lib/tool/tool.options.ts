import { type Icon, isSpecType, type ToolAnnotations } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { type Confirmation, LOCAL } from '../call/call.types.js';
import type { Operation, OperationParts } from '../call/operation.js';
import { outputSchemaOf } from '../schema/schema.js';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';
import {
  aFunction,
  checkOptions,
  milliseconds,
  onUse,
  options,
  scopes,
  texts,
} from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import { toJson } from '../support/json.js';
import { failureIn, toResult } from './result.js';
import type { ToolOperation } from './tool-binding.js';
import { toolDefinition, toolDisplayName } from './tool-callback.js';
import { TOOL_NAME } from './tool-name.js';
import { metaWithUi, type ToolUiOptions, uiOption } from './tool-ui.js';

/** The options that tools, resources and prompts share. */
export interface CommonOptions {
  /** Default: the method's name. */
  name?: string;
  /** A name for people to read. */
  title?: string;
  /** Tells a model what this is for, and when to use it. */
  description?: string;
  /** Pictures for a host to show, as `https:` or `data:` URLs. */
  icons?: readonly Icon[];
  /** Labels for choosing tools, in `registry.list` and for an endpoint. */
  tags?: readonly string[];
  /** OAuth scopes that a caller must hold, all of them. */
  scopes?: readonly string[];
  /** Overrides `limits.timeoutMs`. */
  timeoutMs?: number;
  /** Passed to clients as it is. */
  _meta?: Record<string, unknown>;
}

/** The options of `@Tool` and `defineTool`. */
export interface ToolOptions<
  Input extends ToolSchema | undefined = ToolSchema | undefined,
> extends CommonOptions {
  /** Zod 4, a Standard Schema that yields JSON Schema, plain JSON Schema, or a class-validator DTO. */
  inputSchema?: Input;
  /** Parses the return value. Clients get only what it lets through. */
  outputSchema?: ToolSchema;
  /** Hints for clients, such as `readOnlyHint`. */
  annotations?: ToolAnnotations;
  /** `false` keeps the tool from MCP clients. Default: `true`. */
  expose?: boolean;
  /** Asks the user first: `true`, the question, or a function that makes it from the input. A no is `FORBIDDEN`. */
  confirm?: Confirmation<InferSchema<Input>>;
  /**
   * Runs the tool as a task, in a worker, so that it outlives the request and the client's timeout. `true` works for
   * every client. `'required'` refuses those without the MCP tasks extension.
   */
  task?: boolean | 'required';
  /** Makes the tool an MCP App: a host that supports them shows a page with its result. */
  ui?: ToolUiOptions;
}

export const toolName = z.string().regex(TOOL_NAME, 'use 1 to 128 letters, digits, "_", "-" or "."');

/** A host loads an icon by itself, so a `javascript:` or `file:` URL must never reach it. */
const IMAGE_URL = /^(https?:\/\/|data:image\/)/i;

const iconsOption = onUse(() =>
  z.array(
    options({
      src: z.string().regex(IMAGE_URL, 'expected an https: URL, or a data: URL of an image'),
      mimeType: z.string().optional(),
      sizes: texts.optional(),
      theme: z.enum(['light', 'dark']).optional(),
    }),
  ),
);

export const commonOptions = {
  name: z.string().min(1),
  title: z.string().optional(),
  description: z.string().optional(),
  icons: iconsOption.optional(),
  tags: texts.optional(),
  scopes: scopes.optional(),
  timeoutMs: milliseconds.optional(),
  _meta: onUse(() => z.record(z.string(), z.json())).optional(),
};

export const confirmOption = z.union(
  [z.boolean(), z.string().min(1), aFunction],
  'expected true, the question, or a function that returns it',
);

/** Joins several `confirm` rules. The user is asked if any rule wants it, with the text of the first that does. */
export function anyConfirmation(wanted: Confirmation<never>[]): Confirmation<unknown> | undefined {
  if (wanted.length <= 1) return wanted[0] as Confirmation<unknown> | undefined;
  return async (input, context) => {
    for (const confirm of wanted) {
      const question = typeof confirm === 'function' ? await confirm(input as never, context) : confirm;
      if (question !== false) return question;
    }
    return false;
  };
}

const hint = z.boolean();
export const toolOptions = options({
  ...commonOptions,
  name: toolName,
  inputSchema: z.unknown().optional(),
  outputSchema: z.unknown().optional(),
  annotations: options({
    title: z.string(),
    readOnlyHint: hint,
    destructiveHint: hint,
    idempotentHint: hint,
    openWorldHint: hint,
  })
    .partial()
    .optional(),
  expose: z.boolean().optional(),
  confirm: confirmOption.optional(),
  task: z.literal([true, false, 'required'], "expected true or 'required'").optional(),
  ui: uiOption.optional(),
});

/** Makes the operation of one of the app's own tools. It checks the options and converts the output schema, once. */
export function localTool(
  declared: ToolOptions & { name: string },
  parts: OperationParts,
  mapValue = toResult,
): ToolOperation {
  checkOptions(toolOptions, declared);
  const { name, outputSchema, annotations, ui, _meta } = declared;
  const output =
    outputSchema === undefined
      ? undefined
      : withErrorPrefix('outputSchema', () => outputSchemaOf(outputSchema));
  const fields = {
    ...declared,
    task: declared.task || undefined,
    _meta: ui ? metaWithUi(name, ui, _meta) : _meta,
    annotations: annotations && (toJson(annotations) as ToolAnnotations),
  };
  return {
    ...parts,
    kind: 'tool',
    confirm: declared.confirm,
    definition: toolDefinition(fields, parts.input.json, output?.json),
    displayName: toolDisplayName(name),
    timeoutMs: declared.timeoutMs,
    failureIn,
    finish: (value, call) => mapValue(value, call, output),
  };
}

/** The icons of a remote tool that are valid, and safe to pass on to a host. */
export function usableIcons(given: unknown): Icon[] | undefined {
  const icons = (Array.isArray(given) ? given : []).filter(
    (icon: unknown): icon is Icon => isSpecType.Icon(icon) && IMAGE_URL.test(icon.src),
  );
  return icons.length > 0 ? icons : undefined;
}

const NAMES_IN_WARNING = 20;

/** Boot warnings about the app's own tools that have no description, or fields without a type. */
export function listingWarnings(operations: readonly Operation[]): string[] {
  const tools = operations.filter(({ kind, definition }) => kind === 'tool' && definition.source === LOCAL);
  const undescribed = tools
    .filter(({ definition }) => !definition.description)
    .map(({ definition }) => definition.name);
  const untyped = tools.flatMap(({ definition, input }) =>
    (input.untyped ?? []).map((field) => `${definition.name} (${field})`),
  );
  return [
    undescribed.length > 0 &&
      `A model will have to guess what these tools do, since they have no description: ${listOf(undescribed)}. Add one to the decorator.`,
    untyped.length > 0 &&
      `A model will have to guess at these fields, since they have no known type: ${listOf(untyped)}. Add a rule such as @IsString(), or @ApiProperty({ type }).`,
  ].filter((warning) => warning !== false);
}

/** Names for a warning, without more than a reader can take in. */
export function listOf(names: string[]): string {
  const more = names.length - NAMES_IN_WARNING;
  return names.slice(0, NAMES_IN_WARNING).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
