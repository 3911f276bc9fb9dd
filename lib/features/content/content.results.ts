import { types } from 'node:util';
import {
  type GetPromptResult,
  isSpecType,
  type ReadResourceResult,
  type Resource,
} from '@modelcontextprotocol/server';
import { withoutExcluded } from '../../schema/excluded-fields.js';
import { isObject, type JsonObject, toJson, toJsonText } from '../../support/json.js';
import { textBlock } from '../../tool/content-blocks.js';

type Unaddressed = { mimeType?: string } & ({ text: string } | { blob: string });

type Contents = (Unaddressed | ReadResourceResult['contents'][number])[];

/** Converts what a resource method returned to contents, or to `null` for "not found". The URI is added later. */
export function toResourceContents(
  value: unknown,
  { mimeType, _meta }: { mimeType?: string; _meta?: JsonObject },
): Contents | null {
  const contents = contentsOf(value, mimeType);
  // Some hosts look for a page's settings in the list, and some in what they read.
  return contents && _meta ? contents.map((item) => ({ _meta, ...item })) : contents;
}

function contentsOf(value: unknown, mimeType: string | undefined): Contents | null {
  if (value === undefined || value === null) return null;
  if (typeof value === 'string') return [{ mimeType: mimeType ?? 'text/plain', text: value }];
  if (types.isArrayBuffer(value)) return contentsOf(new Uint8Array(value), mimeType);
  if (ArrayBuffer.isView(value)) {
    const blob = Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('base64');
    return [{ mimeType: mimeType ?? 'application/octet-stream', blob }];
  }
  const json = toJson(withoutExcluded(value));
  if (isObject(json) && Object.keys(json).length === 1 && isSpecType.ReadResourceResult(json))
    return json.contents;
  return [{ mimeType: mimeType ?? 'application/json', text: toJsonText(json) }];
}

export function toPromptResult(value: unknown): GetPromptResult {
  if (typeof value === 'string') return { messages: [{ role: 'user', content: textBlock(value) }] };
  const result = toJson(withoutExcluded(Array.isArray(value) ? { messages: value } : value));
  if (isSpecType.GetPromptResult(result)) return result as GetPromptResult;
  throw new TypeError('A @Prompt method returns a string, an array of { role, content }, or { messages }.');
}

export function toResourceList(value: unknown): Resource[] {
  const list = toJson(withoutExcluded(value));
  if (Array.isArray(list) && list.every(isSpecType.Resource)) return list;
  throw new TypeError('A @ResourceList method returns an array of { uri, name }.');
}

export function toCompletion(value: unknown): string[] {
  if (Array.isArray(value) && value.every((item) => typeof item === 'string')) return value;
  throw new TypeError('A @Completion method returns an array of strings.');
}
