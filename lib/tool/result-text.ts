import type { ToolResult } from '../call/call.types.js';
import { textOf as textOfBlocks } from './content-blocks.js';

/** The text blocks of a result, with a line break between them. Images, files and links are left out. */
export function textOf(result: Pick<ToolResult, 'content'>): string {
  return textOfBlocks(result.content);
}
