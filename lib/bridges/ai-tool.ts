import { randomUUID } from 'node:crypto';
import { approvalQuestion } from '../call/approval-question.js';
import { ToolError } from '../call/tool.error.js';
import { jsonSchema } from '../schema/json/json.schema.js';
import type { JsonSchema, Parsed, SchemaIssue, StandardSchema } from '../schema/schema.types.js';
import { messageOf } from '../support/errors.js';
import { nextTurn, shouldYield } from '../support/event-loop.js';
import { isObject } from '../support/json.js';

/** What the bridges use of a `tool()` of AI SDK 5, 6 or 7. Knowing it by shape, they need not load `ai`. */
export interface AiSdkTool<Schema = unknown> {
  inputSchema: Schema;
  outputSchema?: unknown;
  title?: string;
  description?: unknown;
  needsApproval?: unknown;
  execute?: (input: never, options: never) => unknown;
  toModelOutput?: (options: never) => unknown;
}

/** The call that an AI SDK tool runs in. */
interface AiToolCall {
  readonly signal?: AbortSignal;
  readonly context?: unknown;
  confirm(message: string): Promise<boolean>;
  /** A streaming tool has yielded for the nth time. */
  progress(count: number): void;
}

interface WrappedSchema {
  jsonSchema: JsonSchema;
  validate?(value: unknown): Verdict | PromiseLike<Verdict>;
}

type Verdict = { success: true; value: unknown } | { success: false; error: { issues?: SchemaIssue[] } };

/** Throws for an AI SDK tool that cannot be run. */
export function checkAiTool(tool: AiSdkTool): void {
  if (typeof tool?.execute !== 'function') {
    throw new Error(
      'it has no execute function, so there is nothing to run. Add one, or leave the tool out.',
    );
  }
  if ('parameters' in tool && !tool.inputSchema) {
    throw new Error('it has parameters, as in AI SDK 4. Rename that to inputSchema.');
  }
}

/** Runs a tool as the AI SDK's loop would: after approval, and to its last value. */
export async function runAiTool(
  name: string,
  tool: AiSdkTool,
  input: unknown,
  call: AiToolCall,
): Promise<{ toolCallId: string; output: unknown }> {
  const { signal: abortSignal, context } = call;
  const toolCallId = randomUUID();
  const options = { toolCallId, messages: [], abortSignal, context, experimental_context: context };
  const { needsApproval } = tool;
  const mustAsk = typeof needsApproval === 'function' ? await needsApproval(input, options) : needsApproval;
  if (mustAsk && !(await call.confirm(approvalQuestion(name, input))))
    throw new ToolError(`Tool "${name}" needs approval, and the user did not give it.`, {
      code: 'FORBIDDEN',
    });

  abortSignal?.throwIfAborted();
  let output = await tool.execute?.(input as never, options as never);
  if (isObject(output) && Symbol.asyncIterator in output) {
    let count = 0;
    const stream = output as AsyncIterable<unknown>;
    output = undefined;
    for await (output of stream) {
      if (shouldYield()) await nextTurn();
      abortSignal?.throwIfAborted();
      call.progress(++count);
    }
  }
  return { toolCallId, output };
}

/** An AI SDK schema as a Standard Schema. One from `jsonSchema()` checks nothing itself, so Ajv checks by its JSON. */
export function standardSchemaOf(given: unknown): StandardSchema {
  if (given === undefined)
    return standardSchemaWith({ type: 'object', properties: {} }, (value) => ({ value }));
  if ('~standard' in Object(given)) return given as StandardSchema;
  if (typeof given === 'function') return standardSchemaOf(given());
  const wrapped = given as WrappedSchema;
  if (!isObject(wrapped?.jsonSchema) || 'then' in wrapped.jsonSchema) {
    throw new Error(
      'its schema cannot be read. Use Zod, a Standard Schema, or jsonSchema() with a plain object.',
    );
  }
  // As an output, so that a `Date` is checked as the text that it will be.
  const listed = jsonSchema(wrapped.jsonSchema, 'output');
  return standardSchemaWith(listed.json, async (value) => {
    const asGiven = await listed.parse(value);
    if (!wrapped.validate) return asGiven;
    const verdict = await wrapped.validate(value);
    if (!verdict.success)
      return { issues: verdict.error.issues ?? asGiven.issues ?? [{ message: messageOf(verdict.error) }] };
    // Zod strips a key that its listing forbids.
    const fits = !asGiven.issues || !(await listed.parse(verdict.value)).issues;
    return fits ? { value: verdict.value } : asGiven;
  });
}

/** A Standard Schema that lists as `json`. */
export function standardSchemaWith(
  json: JsonSchema,
  validate: (value: unknown) => Parsed | Promise<Parsed>,
): StandardSchema {
  const converters = { input: () => json, output: () => json };
  const standard = { version: 1, vendor: 'nestjs-mcp-tools', validate, jsonSchema: converters } as const;
  return { '~standard': standard };
}
