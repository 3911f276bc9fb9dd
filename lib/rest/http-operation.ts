import type { ToolAnnotations } from '@modelcontextprotocol/server';
import type { ListedField } from '../schema/json/refs.js';
import type { JsonSchema } from '../schema/schema.types.js';
import type { PathTemplate } from './path-template.js';

/** The parts of a request that an argument can go to. */
export type Place = 'path' | 'query' | 'header' | 'body';

/** How a value is written as text, in OpenAPI's terms. */
export interface Serialization {
  /** Without a style, a query or a form repeats the key of a list and has brackets for an object. */
  readonly style?: string;
  readonly explode?: boolean;
  /** With a JSON type the value is written as JSON text. For a file, it is the default type. */
  readonly contentType?: string;
}

/** A parameter, or a field of a body. A file is described as OpenAPI does it, by `format: 'binary'`. */
export interface HttpField extends ListedField, Serialization {}

export type HttpFields = Map<string, HttpField>;

/** The fields of an operation that has none yet. */
export function noFields(): Record<Place, HttpFields> {
  return { path: new Map(), query: new Map(), header: new Map(), body: new Map() };
}

/** One request that an API takes, whether it is one of the app's routes or is in another service's document. */
export interface HttpOperation {
  readonly method: string;
  /** The forms of its path, those with the most parameters first. */
  readonly paths: readonly PathTemplate[];
  readonly fields: Readonly<Record<Place, HttpFields>>;
  readonly body?: HttpBody;
  /** The place that takes arguments which are not listed. Without one they are refused. */
  readonly open?: 'query' | 'body';
  /** What the `$ref`s in its schemas point to. */
  readonly $defs?: JsonSchema;
}

export interface HttpBody {
  /** Without one, text is sent as `text/plain` and anything else as JSON. */
  readonly mediaType?: string;
  /** The schema of a body that has no fields to list, such as an array, a text or a file. */
  readonly whole?: JsonSchema;
  /** An optional body is left out when there is nothing in it. Any other is then sent as an empty object. */
  readonly isOptional?: boolean;
}

export const MULTIPART = 'multipart/form-data';
export const BINARY: JsonSchema = { type: 'string', format: 'binary' };

/** Best first. JSON keeps every value's type, and bytes need the most from a caller. */
const BODY_KINDS = {
  json: /^(\*\/\*|application\/\*)|[/+]json\s*(;|$)/i,
  form: /^application\/x-www-form-urlencoded/i,
  multipart: /^multipart\//i,
  text: /^text\/|[/+](xml|yaml|x-yaml|javascript|graphql|sql|x-ndjson|jwt)\s*(;|$)/i,
  bytes: /^/,
};

export type BodyKind = keyof typeof BODY_KINDS;

const KINDS = Object.keys(BODY_KINDS) as BodyKind[];

export function kindOf(mediaType: string): BodyKind {
  return KINDS.find((kind) => BODY_KINDS[kind].test(mediaType)) as BodyKind;
}

/** The one to send, of the media types that an operation takes. `hasFiles` says whether a multipart body has any. */
export function bestMediaType(
  types: readonly string[],
  hasFiles: (type: string) => boolean,
): string | undefined {
  const rank = (type: string): number => {
    if (kindOf(type) === 'multipart' && hasFiles(type)) return -2;
    return type === 'application/json' ? -1 : KINDS.indexOf(kindOf(type));
  };
  return types.toSorted((a, b) => rank(a) - rank(b))[0];
}

/** The listing of a body that is sent as text. A schema of its content, such as of XML, describes no argument. */
export function textBodySchema(mediaType: string, described: JsonSchema = {}): JsonSchema {
  const description = [described.description, `The whole body, as ${mediaType}.`].filter(Boolean).join('\n');
  return { ...(described.type === 'string' && described), type: 'string', description };
}

/** OpenAPI 3.0 marks a file by its format, and 3.1 by a media type without an encoding. */
export function isFile(json: unknown): boolean {
  const { format, contentMediaType, contentEncoding } = Object(json) as JsonSchema;
  return format === 'binary' || (contentMediaType !== undefined && contentEncoding === undefined);
}

/** Whether a field is a file, or a list of them. */
export function holdsFiles({ json }: ListedField): boolean {
  return isFile(json) || isFile(json.items);
}

/** The headers that are arguments once they are declared. Any other may choose a tenant or a user. */
export function isArgumentHeader(name: string): boolean {
  return /^(idempotency-key|if-match)$/i.test(name);
}

/** The headers that no argument may set, since they sign the request in, address it or frame it. */
export function isReservedHeader(name: string): boolean {
  return /^(authorization|cookie|host|connection|content-(type|length|encoding)|transfer-encoding)$/i.test(
    name,
  );
}

const READS: ToolAnnotations = { readOnlyHint: true };
const HINTS: Record<string, ToolAnnotations | undefined> = {
  GET: READS,
  HEAD: READS,
  OPTIONS: READS,
  PUT: { idempotentHint: true },
  DELETE: { idempotentHint: true, destructiveHint: true },
};

/** What HTTP promises of a method, as a tool's hints. */
export function hintsOfMethod(method: string): ToolAnnotations | undefined {
  return HINTS[method];
}

/** A tool's description, from OpenAPI's two texts. `request`, such as `GET /orders/:id`, stands in if there is neither. */
export function descriptionOf(
  { summary, description }: { summary?: unknown; description?: unknown },
  request: string,
): string {
  const texts = [summary, description].filter((text) => typeof text === 'string').map((text) => text.trim());
  return [...new Set(texts)].filter(Boolean).join('\n\n') || request;
}
