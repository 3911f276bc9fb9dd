import type { ContentBlock, TextContent } from '@modelcontextprotocol/server';
import type { ToolError } from './tool.error.js';

export function textBlock(text: string): TextContent {
  return { type: 'text', text };
}

export function textOf(content: readonly ContentBlock[]): string {
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');
}

/** A failed call as an MCP client gets it. */
export function errorResult(error: ToolError): { content: ContentBlock[]; isError: true } {
  return { content: error.content?.length ? error.content : [textBlock(error.message)], isError: true };
}
