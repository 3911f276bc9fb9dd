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
  /**
   * Pictures for a host to show. Each `src` is a web address, or the `data:` URL of an image. A remote tool's
   * icons are passed on only if they follow the same rule.
   */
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
  /**
   * Zod 4, a Standard Schema that yields JSON Schema, plain JSON Schema, or a class-validator DTO. It is
   * listed as it is, except that a top-level field whose schema is `true` or `false` is written as an object.
   *
   * A null for an optional field that is not listed as nullable counts as left out, whatever the validator
   * would make of it. So `z.coerce.number()` gets no null to turn into 0.
   * - A field with no listed type keeps its null, and so does a DTO's field whose TypeScript type is a union
   *   or `unknown`. The compiler records `string | null` as a union only under `strictNullChecks`, and SWC
   *   never does, so use `@ApiProperty({ nullable: true })` there.
   * - If validation refuses a null that was kept in an optional field, the arguments are validated again
   *   without it. Your checks and transforms then run again, at most five more times.
   * - A null stays refused where the listed schema allows it and one of your own rules does not.
   *
   * An integer that JavaScript would round keeps its digits, or the call is refused.
   * - A field that takes only numbers refuses such an integer, also as text.
   * - It is a string in `request.body`, in a call's event, and in a remote tool's `context.arguments`.
   * - For a remote tool, digits in a string are sent as a number where the remote's schema wants one. In its
   *   result, an MCP client gets a number where the remote's `outputSchema` has one.
   * - A remote behind your own `transport` or an `McpToolAdapter` takes no such integer, and its results are
   *   parsed by that transport.
   * - A number with a fraction or an exponent is rounded, as in any JSON parser.
   */
  inputSchema?: Input;
  /**
   * Parses the return value. Both the text and `structuredContent` are made from the parsed value, so a field
   * that Zod strips reaches no client. A plain JSON Schema only checks the value. A DTO runs its `@Transform`
   * functions only if the tool returns an instance of it, and a nestjs-zod DTO with `codec: true` encodes the
   * result.
   *
   * `tools/list` gives a looser form of the schema, so that no client refuses a result that it has passed:
   * - The form is JSON Schema 2020-12, with no `$schema`, `$id` or anchors. An older draft's tuples are
   *   converted, and a `$ref` is a pointer from the root.
   * - A part takes any value if it has a malformed keyword or a `$ref` that leads nowhere or in a circle, or
   *   if it lies beyond 100 targets of references or 64 levels.
   * - A remote's schema of more than about 10,000 values takes any result.
   * - For a 2025 client, the items after a tuple's fixed ones take any value.
   * - `format` and `minLength` are kept in a plain JSON Schema and a DTO. Otherwise `format` becomes
   *   `x-format`, which no client enforces, and `minLength` is halved, since JavaScript counts an emoji
   *   twice.
   * - `pattern` is kept if it means the same with the `u` flag, which clients add. A remote's is left out.
   * - `multipleOf`, `dependencies` and dynamic references are left out.
   * - `oneOf`, `not`, `if`, `maxContains` and `unevaluated…` are kept in a plain JSON Schema from which
   *   nothing else was taken. Otherwise `oneOf` becomes `anyOf`, and the others are left out.
   * - A Zod default or `.catch()` value that fails its own checks is listed as one more choice.
   */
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
