import { types } from 'node:util';
import {
  type CallToolResult,
  type ContentBlock,
  isSpecType,
  specTypeSchemas,
} from '@modelcontextprotocol/server';
import type { Call } from '../call/call.js';
import type { ToolResult } from '../call/call.types.js';
import { maskFailure } from '../call/failure.js';
import { detailsOf, ToolError } from '../call/tool.error.js';
import { withoutExcluded } from '../schema/dto/excluded-fields.js';
import { describeIssues } from '../schema/issues.js';
import type { Schema } from '../schema/schema.types.js';
import { blocksToJson, isObject, parseJson, toJson, toJsonText, withoutUndefined } from '../support/json.js';
import { bytesBlock, textBlock, textOfBlocks, withBareBase64 } from './content-blocks.js';

const RESULT_KEYS = new Set(['content', 'structuredContent', 'isError', '_meta']);

/** Maps a tool's return value to its result. */
export function toResult(returned: unknown, call: Call, output?: Schema): ToolResult | Promise<ToolResult> {
  // An output schema that serializes this class drops the excluded fields itself, after the getters that may read them.
  const isSerialized = output?.serializes && returned instanceof output.serializes;
  const value = isSerialized ? returned : withoutExcluded(returned);
  const given = asMcpResult(value);
  if (given?.isError) throw errorOf(given, call);
  if (output) return checkedResult(value, given, output, call);
  if (given) return successOf(given);
  if (typeof value === 'string') return { content: [textBlock(value)] };
  if (value === undefined) return { content: [] };
  if (types.isUint8Array(value)) return { content: [bytesBlock(value, call.operation.definition.name)] };
  const result = dataResult(value);
  // A Date or a bigint becomes a JSON string, which is sent as plain text only.
  return typeof result.structuredContent === 'string' ? { content: result.content } : result;
}

/** The failure that a tool reports by returning an `isError` result. */
export function failureIn(value: unknown, call: Call): ToolError | undefined {
  const given = isObject(value) && value.isError ? asMcpResult(withoutExcluded(value)) : undefined;
  return given && errorOf(given, call);
}

function errorOf(result: CallToolResult, { operation }: Call): ToolError {
  return new ToolError(textOfBlocks(result.content) || `${operation.displayName} failed.`, detailsOf(result));
}

function successOf({ content, structuredContent, _meta }: CallToolResult): ToolResult {
  return withoutUndefined({ content, structuredContent, _meta });
}

/** Parses a value with an output schema. The details of a mismatch go to the log, and not to the caller. */
export async function parseOutput(value: unknown, output: Schema, call: Call): Promise<unknown> {
  const parsed = await output.parse(value);
  if (!parsed.issues) return parsed.value;
  const problem = `${call.operation.codeLocation} returned a value that does not match its outputSchema: ${describeIssues(parsed.issues)}`;
  throw maskFailure(new Error(problem), call, 'INVALID_OUTPUT');
}

/** The value as an MCP result, if it is one. Data may have `content` too, so a key unknown to MCP rules it out. */
function asMcpResult(value: unknown): CallToolResult | undefined {
  if (!isObject(value) || !Array.isArray(value.content)) return undefined;
  if (!Object.keys(value).every((key) => RESULT_KEYS.has(key))) return undefined;
  const sent = {
    ...(toJson({ ...value, content: [] }) as object),
    content: blocksToJson(value.content).map(withBareBase64),
  } as CallToolResult;
  // Stop at the first item that is not a block. Validating a long list whole would build several issues for each item.
  if (!sent.content.every((block) => isSpecType.ContentBlock(block))) return undefined;
  const parsed = specTypeSchemas.CallToolResult['~standard'].validate(sent);
  if (parsed.issues) return undefined;
  const whole = parsed.value.content.every(
    (block, index) => Object.keys(block).length === Object.keys(sent.content[index] ?? {}).length,
  );
  return whole ? (parsed.value as CallToolResult) : undefined;
}

/** A value as `structuredContent`, and as JSON text for clients that read only `content`. */
export function dataResult(value: unknown): ToolResult {
  const text = toJsonText(value);
  const data: unknown = JSON.parse(text);
  return { content: [textBlock(typeof data === 'string' ? data : text)], structuredContent: data };
}

/** The result of a tool that has an output schema. */
async function checkedResult(
  value: unknown,
  given: CallToolResult | undefined,
  output: Schema,
  call: Call,
): Promise<ToolResult> {
  if (given?.structuredContent === undefined) return dataResult(await parseOutput(value, output, call));
  const { structuredContent } = value as CallToolResult;
  const data = dataResult(await parseOutput(structuredContent, output, call));
  // Drop the tool's own JSON text, which may still hold the fields that the schema has just removed.
  const kept = given.content.filter((block) => !isJsonText(block));
  return { ...successOf(given), ...data, content: [...kept, ...data.content] };
}

function isJsonText(block: ContentBlock): boolean {
  return block.type === 'text' && typeof parseJson(block.text) === 'object';
}
