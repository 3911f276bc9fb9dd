import type { ContentBlock } from '@modelcontextprotocol/server';
import { textBlock } from '../tool/content.js';
import { parseJson, toJsonText } from '../tool/json.js';
import type { ToolResult } from '../tool/tool.types.js';

/** For a reader that gets only blocks: the content, and the data too unless it is the same thing again. */
export function contentWithData({ content, structuredContent }: ToolResult): ContentBlock[] {
  if (structuredContent === undefined) return content;
  const json = toJsonText(structuredContent);
  const repeats = (block: ContentBlock): boolean => {
    if (block.type === 'text')
      return parseJson(block.text) !== undefined || json.includes(toJsonText(block.text));
    return 'data' in block && json.includes(block.data);
  };
  return content.some(repeats) ? content : [...content, textBlock(json)];
}
