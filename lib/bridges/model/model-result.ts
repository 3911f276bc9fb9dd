import { isDeepStrictEqual } from 'node:util';
import type { ContentBlock } from '@modelcontextprotocol/server';
import type { ToolResult } from '../../call/call.types.js';
import { isObject, parseJson, toJsonText } from '../../support/json.js';
import { cut } from '../../support/text.js';
import { textBlock } from '../../tool/content-blocks.js';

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

/** A text of at most `maxChars` characters, and after it a notice if it had more. */
export function cutText(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const notice = `[This result was cut. It has ${text.length} characters, and only the first ${maxChars} are shown. Ask for less, or for the next part, if the tool allows it.]`;
  return `${cut(text, maxChars)}\n${notice}`;
}

/** A result with too much text becomes one text block, followed by its images and files. */
export function cutResult(result: ToolResult, maxChars: number): ToolResult {
  if (maxChars === Infinity) return result;
  const content = contentWithData(result);
  const text = content.flatMap((block) => textIn(block) ?? []).join('\n');
  if (text.length <= maxChars) return result;
  const media = content.filter((block) => textIn(block) === undefined);
  return { content: [textBlock(cutText(text, maxChars)), ...media] };
}

function textIn(block: ContentBlock): string | undefined {
  if (block.type === 'text') return block.text;
  if (block.type === 'resource_link') return toJsonText(block);
  return block.type === 'resource' && 'text' in block.resource ? block.resource.text : undefined;
}
