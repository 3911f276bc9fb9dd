import type { ContentBlock } from '@modelcontextprotocol/server';
import type { ToolResult } from '../../call/call.types.js';
import { toJsonText } from '../../support/json.js';
import { cut } from '../../support/text.js';
import { contentWithData, textBlock } from '../../tool/content-blocks.js';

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
