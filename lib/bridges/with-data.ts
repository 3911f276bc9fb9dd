import { isDeepStrictEqual } from 'node:util';
import type { ContentBlock } from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import { isObject, parseJson, toJsonText } from '../support/json.js';
import { textBlock } from '../tool/content-blocks.js';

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
