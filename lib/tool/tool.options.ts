import type { ToolAnnotations } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { checkOptions, milliseconds, options, scopes, texts, toolName } from './check-options.js';
import { toJson } from './json.js';
import type { OperationParts } from './operation.js';
import { toResult } from './result.js';
import { outputSchemaOf } from './schema/schema.js';
import type { ToolSchema } from './schema/schema.types.js';
import { toolDefinition, type ToolOperation, toolSubject } from './tool-callback.js';
import { at } from './tool.error.js';

/** The options that tools, resources and prompts share. */
export interface CommonOptions {
  /** Default: the method's name. */
  name?: string;
  /** A name for people to read. */
  title?: string;
  /** Tells a model what this is for, and when to use it. */
  description?: string;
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
}

export const commonOptions = {
  name: z.string().min(1),
  title: z.string().optional(),
  description: z.string().optional(),
  tags: texts.optional(),
  scopes: scopes.optional(),
  timeoutMs: milliseconds.optional(),
  _meta: z.record(z.string(), z.json()).optional(),
};

const hint = z.boolean();
const toolOptions = options({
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
});

/** Checks a local tool's options and converts its output schema, once. */
export function localTool(declared: ToolOptions & { name: string }, parts: OperationParts): ToolOperation {
  checkOptions(toolOptions, declared);
  const { outputSchema, annotations } = declared;
  const output =
    outputSchema === undefined ? undefined : at('outputSchema', () => outputSchemaOf(outputSchema));
  const fields = { ...declared, annotations: annotations && (toJson(annotations) as ToolAnnotations) };
  return {
    ...parts,
    definition: toolDefinition(fields, parts.input.json, output?.json),
    subject: toolSubject(declared.name),
    timeoutMs: declared.timeoutMs,
    finish: (value, call) => toResult(value, call, output),
  };
}
