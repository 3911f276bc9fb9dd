import { maxHeaderSize } from 'node:http';
import type { Call } from '../call/call.js';
import { invalidArguments } from '../call/operation.js';
import { typeOf, typesOf } from '../schema/json/walk.js';
import { type JsonObject, toJsonText } from '../support/json.js';
import { writeField, writePairs } from './field-writer.js';
import { hintsOfMethod, type HttpOperation } from './http-operation.js';
import type { RequestParts } from './input-layout.js';
import { asData, headerOf, segmentOf, Unsendable } from './parameter-styles.js';
import type { PathTemplate } from './path-template.js';
import { type Content, writeBody } from './request-body.js';

/** Query parsers silently drop the pairs after this many. */
const MAX_PAIRS = 1000;
/** However they are encoded, a router reads these as a relative step or as a missing segment. */
const NO_SEGMENTS = ['', '.', '..'];

/** A request as the arguments alone make it. Its sender adds who it is from, and where it goes. */
export interface HttpRequest {
  readonly template: PathTemplate;
  /** The values in the path, as they are encoded there. */
  readonly segments: Readonly<Record<string, string>>;
  readonly path: string;
  /** Without its `?`. */
  readonly query: string;
  /** By their names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: Buffer;
}

/** Writes the requests of one operation. A value that cannot be sent as described is refused, by its field's name. */
export class RequestWriter {
  /** `jsonText` writes a JSON body. By default, a long integer in it becomes a string. */
  constructor(
    private readonly operation: HttpOperation,
    private readonly jsonText = toJsonText,
  ) {}

  /** Returns a promise only for a request with a file. */
  write(parts: RequestParts, call: Call): HttpRequest | Promise<HttpRequest> {
    const { fields } = this.operation;
    const template = this.templateFor(parts.path, call);
    const segments: Record<string, string> = {};
    for (const name of template.names)
      segments[name] = writeField(name, call, () => this.segment(name, asData(parts.path[name])));
    const path = template.fill(segments);
    const query = this.query(parts.query, maxHeaderSize - path.length - 1, call);
    const headers: Record<string, string> = {};
    for (const name in parts.header) {
      const [value, field = {}] = [asData(parts.header[name]), fields.header.get(name)];
      if (value !== null) headers[name.toLowerCase()] = writeField(name, call, () => headerOf(value, field));
    }
    const withBody = (content?: Content): HttpRequest => {
      if (content) {
        headers['content-type'] = content.type;
        headers['content-length'] = String(content.bytes.length);
      }
      return { template, segments, path, query, headers, body: content?.bytes };
    };
    if (parts.body === undefined) return withBody();
    const content = writeBody(this.operation, parts.body, call, this.jsonText);
    return content instanceof Promise ? content.then(withBody) : withBody(content);
  }

  /** The form of the path that has a place for each of the values, and no other. */
  private templateFor(values: JsonObject, call: Call): PathTemplate {
    const { paths, fields } = this.operation;
    const isGiven = (name: string): boolean => (values[name] ?? undefined) !== undefined;
    const given = Object.keys(values).filter((name) => isGiven(name) && fields.path.has(name));
    const roomy = paths.filter(({ names }) => given.every((name) => names.includes(name)));
    const template = roomy.find(({ names }) => names.every(isGiven));
    if (template) return template;
    const missing = roomy.at(-1)?.names.filter((name) => !isGiven(name));
    const issues = missing?.map((name) => ({
      path: [name],
      message: fields.path.get(name)?.required ? 'is required' : `is required with ${given.join(' and ')}`,
    }));
    throw invalidArguments(call, issues ?? [{ message: `${given.join(' and ')} cannot be given together` }]);
  }

  private segment(name: string, value: unknown): string {
    const { fields, $defs } = this.operation;
    const field = fields.path.get(name);
    const isListed = typeof value !== 'object' || typesOf(field?.json, { $defs })?.has(typeOf(value));
    const segment = isListed ? segmentOf(name, value, field) : '';
    if (!NO_SEGMENTS.includes(segment)) return segment;
    throw new Unsendable('is part of a URL, so it must be a number, or text other than "", "." and ".."');
  }

  /** It keeps within the limits that a client on the network would meet. */
  private query(values: JsonObject, room: number, call: Call): string {
    const { method, fields } = this.operation;
    const given: JsonObject = {};
    for (const name in values) if (values[name] !== null) given[name] = values[name];
    // Without an empty filter, a read only finds more than was asked for.
    const { text: query, count } = writePairs(given, fields.query, call, hintsOfMethod(method)?.readOnlyHint);
    if (query.length <= room && count <= MAX_PAIRS) return query;
    const message = `they do not fit in a URL, which holds ${maxHeaderSize} characters and ${MAX_PAIRS} values. Send fewer`;
    throw invalidArguments(call, [{ message }]);
  }
}
