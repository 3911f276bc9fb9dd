import { isUtf8 } from 'node:buffer';
import { isDeepStrictEqual } from 'node:util';
import type { ContentBlock, TextContent } from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import type { ToolError } from '../call/tool.error.js';
import { type FileLabel, fileLabels } from '../support/file-label.js';
import { isObject, type JsonObject, parseJson, toJsonText } from '../support/json.js';

const BYTES_TYPE = 'application/octet-stream';
/** The start of a data URL with base64, and in its group the media type. */
export const DATA_URL = /^data:([^;,]*)(?:;[^,]*)?;base64,/;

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

/** For a reader that gets only blocks: the content, and the data too unless it is the same thing again. */
export function contentWithData({ content, structuredContent }: ToolResult): ContentBlock[] {
  if (structuredContent === undefined) return content;
  const json = toJsonText(structuredContent);
  const data = parseJson(json);
  // Servers wrap a text or a list in one field, since the 2025 revisions want an object.
  const forms = isObject(data) && Object.keys(data).length === 1 ? [data, ...Object.values(data)] : [data];
  const repeats = (block: ContentBlock): boolean => {
    if (block.type !== 'text') return 'data' in block && json.includes(block.data);
    const parsed = parseJson(block.text);
    return forms.some((form) => form === block.text || isDeepStrictEqual(form, parsed));
  };
  return content.some(repeats) ? content : [...content, textBlock(json)];
}

/**
 * A failed call as an MCP client gets it. Clients check `structuredContent` against a tool's `outputSchema` even in an
 * error, so with `isChecked` the error's data goes as text.
 */
export function errorResult(error: ToolError, isChecked: boolean): ErrorResult {
  const { structuredContent, _meta } = error;
  const content = error.content?.length ? error.content : [textBlock(error.message)];
  const data =
    isObject(structuredContent) && !isChecked
      ? { content, structuredContent }
      : { content: contentWithData({ content, structuredContent }) };
  return { ...data, ...(_meta && { _meta }), isError: true };
}

type ErrorResult = Omit<ToolResult, 'structuredContent'> & { structuredContent?: JsonObject; isError: true };
