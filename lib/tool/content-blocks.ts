import { isUtf8 } from 'node:buffer';
import type { ContentBlock, TextContent } from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import type { ToolError } from '../call/tool.error.js';
import { type FileLabel, fileLabels } from '../support/file-label.js';
import { isObject } from '../support/json.js';

const BYTES_TYPE = 'application/octet-stream';
const DATA_URL = /^data:([^;,]*)(?:;[^,]*)?;base64,/;

export function textBlock(text: string): TextContent {
  return { type: 'text', text };
}

/** The block for bytes that a tool has returned: text if they are UTF-8 text, and else a file. */
export function bytesBlock(given: Uint8Array, toolName: string): ContentBlock {
  const bytes = Buffer.from(given.buffer, given.byteOffset, given.byteLength);
  return isText(bytes)
    ? textBlock(bytes.toString())
    : fileBlock(bytes, toolName, fileLabels.get(given) ?? {});
}

/** The block for a file: an image, audio, or an embedded resource. Text with no type and no name becomes a text block. */
export function fileBlock(bytes: Buffer, toolName: string, { type, name }: FileLabel): ContentBlock {
  const mimeType = type ?? BYTES_TYPE;
  const [kind] = mimeType.split('/');
  // Models do not accept SVG as an image, but they can read it as text.
  if ((kind === 'image' || kind === 'audio') && mimeType !== 'image/svg+xml')
    return { type: kind, mimeType, data: bytes.toString('base64') };
  const content = isText(bytes) ? { text: bytes.toString() } : { blob: bytes.toString('base64') };
  if (content.text !== undefined && mimeType === BYTES_TYPE && !name) return textBlock(content.text);
  const uri = `tool://${encodeURIComponent(toolName)}/${encodeURIComponent(Buffer.from(name ?? 'result').toString())}`;
  return { type: 'resource', resource: { uri, mimeType, ...content } };
}

/** Strips the `data:` prefix from an image or audio block. MCP wants bare base64, but tools often give a data URL. */
export function withBareBase64<Block>(block: Block): Block {
  if (!isObject(block) || typeof block.data !== 'string') return block;
  if (block.type !== 'image' && block.type !== 'audio') return block;
  const [prefix, mimeType] = DATA_URL.exec(block.data) ?? [];
  return prefix ? { mimeType, ...block, data: block.data.slice(prefix.length) } : block;
}

function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !bytes.includes(0);
}

/** The text blocks of a result, with a line break between them. Images, files and links are left out. */
export function textOf(result: Pick<ToolResult, 'content'>): string {
  return textOfBlocks(result.content);
}

export function textOfBlocks(content: readonly ContentBlock[]): string {
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');
}

/** A failed call as an MCP client gets it. */
export function errorResult(error: ToolError): { content: ContentBlock[]; isError: true } {
  return { content: error.content?.length ? error.content : [textBlock(error.message)], isError: true };
}
