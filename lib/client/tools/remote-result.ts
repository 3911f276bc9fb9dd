import { type ContentBlock, isSpecType, SERVER_INFO_META_KEY } from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import type { ToolProgress, ToolResult } from '../../call/call.types.js';
import { maskFailure, maxResultBytes, resultTooLarge } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import { blockThroughGateway, metaThroughGateway } from '../../resources/gateway-uris.js';
import type { Schema } from '../../schema/schema.types.js';
import { mapInTurns } from '../../support/event-loop.js';
import { isObject, parseJson, toJsonText, withoutNulls, withoutUndefined } from '../../support/json.js';
import { textBlock, textOfBlocks, withBareBase64 } from '../../tool/content-blocks.js';
import { parseOutput } from '../../tool/result.js';

const SMALLEST_BLOCK_BYTES = JSON.stringify(textBlock('')).length;

/** Maps what a remote server answered to `tools/call`. With `servedAs`, its links are those of the gateway for that server. */
export async function remoteResult(
  answer: unknown,
  call: Call,
  output?: Schema,
  servedAs?: string,
): Promise<ToolResult> {
  if (!isObject(answer)) {
    throw maskFailure(new Error('The server answered with no result object.'), call, 'INVALID_OUTPUT');
  }
  const blocks: unknown[] = Array.isArray(answer.content) ? answer.content : [answer.content ?? []].flat();
  if (blocks.length * SMALLEST_BLOCK_BYTES > maxResultBytes(call)) throw resultTooLarge(call);
  const content = await mapInTurns(blocks, (given) => {
    call.throwIfAborted();
    return servedAs ? blockThroughGateway(servedAs, readBlock(given)) : readBlock(given);
  });
  if (answer.isError === true || answer.isError === 'true') {
    throw new ToolError(textOfBlocks(content) || `${call.operation.displayName} failed.`, {
      code: 'MCP_TOOL_ERROR',
      content,
    });
  }

  const result: ToolResult = { content };
  const given = answer.structuredContent ?? (output && (parseJson(textOfBlocks(content)) ?? null));
  const data = output ? await parseOutput(given, output, call) : given;
  if (data !== undefined) result.structuredContent = data;
  if (isObject(answer._meta)) {
    // Drop the remote's server info: the clients of a gateway would take it for the gateway's own.
    const kept = Object.keys(answer._meta).filter((key) => key !== SERVER_INFO_META_KEY);
    const meta = servedAs ? metaThroughGateway(servedAs, answer._meta) : answer._meta;
    if (kept.length > 0) result._meta = Object.fromEntries(kept.map((key) => [key, meta[key]]));
  }
  return result;
}

/** Passes on a server's progress report, less its protocol fields. */
export function passProgress({ progress, total, message }: ToolProgress, call: Call): void {
  call.progress(withoutUndefined({ progress, total, message }));
}

/** Keeps an invalid content block as text. The tool has already run, so failing here would lose its result. */
export function readBlock(given: unknown): ContentBlock {
  if (!isObject(given)) return textBlock(typeof given === 'string' ? given : toJsonText(given));
  if (given.type === 'text' && typeof given.text === 'string' && Object.keys(given).length === 2) {
    return given as ContentBlock;
  }
  const block = withBareBase64(withoutNulls(given));
  return isSpecType.ContentBlock(block) ? (block as ContentBlock) : textBlock(toJsonText(given));
}
