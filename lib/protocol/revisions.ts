import type { CallToolResult, ContentBlock, GetPromptResult, Tool } from '@modelcontextprotocol/server';
import { isObject, type JsonObject, parseJson, toJsonText } from '../support/json.js';
import { textBlock } from '../tool/content-blocks.js';

/** The protocol version that a client speaks. One that has named none gets the newest shapes of its era. */
export type Revision = string | undefined;

/** The revision that introduced each feature. Revisions are dates, so they compare as text. */
const SINCE = {
  audio: '2025-03-26',
  progressMessage: '2025-03-26',
  toolAnnotations: '2025-03-26',
  resourceLinks: '2025-06-18',
  structuredContent: '2025-06-18',
  titles: '2025-06-18',
  icons: '2025-11-25',
  richForms: '2025-11-25',
};

/** Whether a revision is older than a feature. */
export function lacks(revision: Revision, feature: keyof typeof SINCE): boolean {
  return revision !== undefined && revision < SINCE[feature];
}

/** A list entry or a resource link, without the members that the revision lacks. The app's own `_meta` stays. */
export function entryFor<Entry extends object>(revision: Revision, entry: Entry): Entry {
  if (!lacks(revision, 'icons')) return entry;
  const older = { ...entry } as JsonObject;
  delete older.icons;
  if (lacks(revision, 'titles')) delete older.title;
  if (Array.isArray(older.arguments))
    older.arguments = older.arguments.map((argument: object) => entryFor(revision, argument));
  return older as Entry;
}

/** A listed tool for a revision. One that has no `title` gets it in the annotations. */
export function toolFor(revision: Revision, tool: Tool): Tool {
  const older = entryFor(revision, tool);
  if (lacks(revision, 'structuredContent')) delete older.outputSchema;
  if (lacks(revision, 'toolAnnotations')) delete older.annotations;
  else if (tool.title && !older.title) older.annotations = { ...tool.annotations, title: tool.title };
  return older;
}

/** A tool's result for a revision. One that has no `structuredContent` gets the data as text. */
export function toolResultFor(revision: Revision, result: CallToolResult): CallToolResult {
  if (!lacks(revision, 'icons')) return result;
  const older = { ...result, content: result.content.map((block) => blockFor(revision, block)) };
  if (older.structuredContent === undefined || !lacks(revision, 'structuredContent')) return older;
  if (!holdsAsText(result.content, older.structuredContent))
    older.content.push(textBlock(toJsonText(older.structuredContent)));
  delete older.structuredContent;
  return older;
}

/** Data that is no object has been put under `result`, and its text may be the bare value. */
function holdsAsText(content: ContentBlock[], data: unknown): boolean {
  const isWrapped = isObject(data) && Object.keys(data).join() === 'result';
  const forms = (isWrapped ? [data, data.result] : [data]).map(toJsonText);
  const holds = (value: unknown): boolean => value !== undefined && forms.includes(toJsonText(value));
  return content.some(
    (block) => block.type === 'text' && (holds(parseJson(block.text)) || holds(block.text)),
  );
}

/** A prompt's messages, in the block types that a revision knows. */
export function promptResultFor(revision: Revision, result: GetPromptResult): GetPromptResult {
  const messages = result.messages.map((message) => ({
    ...message,
    content: blockFor(revision, message.content),
  }));
  return { ...result, messages };
}

/** A client refuses a whole result for one block of a type that it does not know. */
function blockFor(revision: Revision, block: ContentBlock): ContentBlock {
  if (block.type === 'audio' && lacks(revision, 'audio')) {
    const { data: blob, mimeType, annotations } = block;
    return { type: 'resource', resource: { uri: 'audio://content', mimeType, blob }, annotations };
  }
  if (block.type !== 'resource_link') return block;
  if (!lacks(revision, 'resourceLinks')) return entryFor(revision, block);
  const { uri, name, title, description, mimeType, size, annotations } = block;
  return { ...textBlock(toJsonText({ uri, name, title, description, mimeType, size })), annotations };
}

interface Form {
  message: string;
  requestedSchema: { properties: object; required?: string[] };
}

/** The parameters of `elicitation/create`, or `undefined` if the form requires a list, which the revision cannot ask for. */
export function formFor(revision: Revision, form: Form): JsonObject | undefined {
  if (!lacks(revision, 'richForms')) return { ...form, mode: 'form' };
  const { properties, required = [] } = form.requestedSchema;
  const fields = Object.entries(properties as Record<string, JsonObject>);
  if (fields.some(([name, { type }]) => type === 'array' && required.includes(name))) return undefined;
  const older = fields.flatMap(([name, field]) =>
    field.type === 'array' ? [] : [[name, plainField(field)]],
  );
  return {
    message: form.message,
    requestedSchema: { ...form.requestedSchema, properties: Object.fromEntries(older) },
  };
}

function plainField({ oneOf, ...field }: JsonObject): JsonObject {
  if (field.type !== 'boolean') delete field.default;
  if (!Array.isArray(oneOf)) return field;
  const choices = oneOf.filter(isObject);
  return {
    ...field,
    enum: choices.map((choice) => choice.const),
    enumNames: choices.map(({ title }) => title),
  };
}
