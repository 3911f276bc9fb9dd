import { isUtf8 } from 'node:buffer';
import type { ContentBlock, TextContent } from '@modelcontextprotocol/server';
import type { ToolError } from '../call/tool.error.js';

export function textBlock(text: string): TextContent {
  return { type: 'text', text };
}

/** A file that a tool has returned: text if it is text, and else an embedded resource. */
export function bytesBlock(given: Uint8Array, toolName: string): ContentBlock {
  const bytes = Buffer.from(given.buffer, given.byteOffset, given.byteLength);
  if (isUtf8(bytes) && !bytes.includes(0)) return textBlock(bytes.toString());
  const uri = `tool://${encodeURIComponent(toolName)}/result`;
  return {
    type: 'resource',
    resource: { uri, mimeType: 'application/octet-stream', blob: bytes.toString('base64') },
  };
}

export function textOf(content: readonly ContentBlock[]): string {
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');
}

/** A failed call as an MCP client gets it. */
export function errorResult(error: ToolError): { content: ContentBlock[]; isError: true } {
  return { content: error.content?.length ? error.content : [textBlock(error.message)], isError: true };
}
