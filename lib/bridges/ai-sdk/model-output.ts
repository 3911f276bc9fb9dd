import type { ContentBlock } from '@modelcontextprotocol/server';
import type { ToolResult } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject, type JsonObject, parseJson, toJsonText } from '../../support/json.js';
import { textBlock, textOfBlocks } from '../../tool/content-blocks.js';
import { dataResult } from '../../tool/result.js';
import { contentWithData } from '../with-data.js';

/** What `toModelOutput` gives. */
export interface ModelOutput {
  type: string;
  value?: unknown;
  reason?: string;
}

export type AiMajor = 5 | 6 | 7;

export function fromModelOutput({ type, value, reason }: ModelOutput): ToolResult {
  if (type === 'text') return { content: [textBlock(String(value))] };
  if (type === 'json') return dataResult(value);
  if (type === 'content') return { content: (value as JsonObject[]).map(blockOf) };
  if (type === 'execution-denied')
    throw new ToolError(reason ?? 'The call was denied.', { code: 'FORBIDDEN' });
  if (type === 'error-text' || type === 'error-json')
    throw new ToolError(typeof value === 'string' ? value : toJsonText(value));
  throw new TypeError(`toModelOutput gave the unknown type "${type}".`);
}

export function toModelOutput(result: ToolResult, major: AiMajor): ModelOutput {
  const { structuredContent } = result;
  const content = contentWithData(result);
  if (content.some((block) => block.type !== 'text')) {
    return { type: 'content', value: content.map((block) => partOf(block, major)) };
  }
  const text = textOfBlocks(content);
  const isData = structuredContent !== undefined && parseJson(text) !== undefined;
  return isData ? { type: 'json', value: structuredContent } : { type: 'text', value: text };
}

function blockOf(part: JsonObject): ContentBlock {
  // AI SDK 7 wraps a file's source in an object that names its kind.
  const source = isObject(part.data) && 'type' in part.data ? part.data : part;
  const { data, url, text } = source;
  const mimeType = String(part.mediaType ?? 'application/octet-stream');
  const name = String(part.filename ?? 'file');
  if (typeof text === 'string') return textBlock(text);
  const [, mediaType, inline] = /^data:([^;,]+);base64,(.*)$/s.exec(String(url)) ?? [];
  if (inline) return blockOf({ data: inline, mediaType, filename: name });
  if (url) return { type: 'resource_link', uri: String(url), name };
  if (data === undefined) return textBlock(toJsonText(part));
  const base64 = typeof data === 'string' ? data : Buffer.from(data as Uint8Array).toString('base64');
  const [kind] = mimeType.split('/');
  if (kind === 'image' || kind === 'audio') return { type: kind, data: base64, mimeType };
  return {
    type: 'resource',
    resource: { uri: `attachment:${encodeURIComponent(name)}`, mimeType, blob: base64 },
  };
}

function partOf(block: ContentBlock, major: AiMajor): object {
  if (block.type === 'text') return textBlock(block.text);
  if (block.type === 'resource_link') return textBlock(toJsonText(block));
  if (block.type !== 'resource') return filePart(block.data, block.mimeType, major);
  const { resource } = block;
  return 'text' in resource
    ? textBlock(resource.text)
    : filePart(resource.blob, resource.mimeType ?? 'application/octet-stream', major);
}

function filePart(data: string, mediaType: string, major: AiMajor): object {
  if (major === 7) return { type: 'file', data: { type: 'data', data }, mediaType };
  if (major === 5) return { type: 'media', data, mediaType };
  return { type: mediaType.startsWith('image/') ? 'image-data' : 'file-data', data, mediaType };
}
