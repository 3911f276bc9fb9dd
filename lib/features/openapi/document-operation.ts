import {
  bestMediaType,
  BINARY,
  holdsFiles,
  type HttpBody,
  type HttpField,
  type HttpOperation,
  isArgumentHeader,
  isFile,
  kindOf,
  noFields,
  type Serialization,
  textBodySchema,
} from '../../rest/http-operation.js';
import { PathTemplate } from '../../rest/path-template.js';
import { fieldsIn } from '../../schema/json/refs.js';
import { choicesOf } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { Conversion, type DocumentSchemas, textOf } from './document-schemas.js';

/** OpenAPI says that a parameter with one of these names is to be ignored. */
const DESCRIBED_ELSEWHERE = /^(accept|content-type|content-length|authorization|host)$/i;
const LEAVES_ITS_PLACE = /^(?!\/)|[?\\]|\/(\.|%2e){1,2}(\/|$)/i;

/** An operation where it stands in its document. */
export interface DeclaredOperation {
  readonly method: string;
  readonly path: string;
  readonly operation: JsonObject;
  /** What the operations of its path share. */
  readonly item: JsonObject;
}

/** What the entry adds to an operation's requests. Names of headers are in lower case. */
export interface Supplies {
  /** Whether the entry may give this header. A function may give any. */
  header(name: string): boolean;
  /** Whether the entry's `url` has this parameter. */
  query(name: string): boolean;
  /** Whether `in` makes this header an argument. */
  isArgument(name: string): boolean;
}

/** One operation of a document. The constructor throws an error that says why it cannot be a tool. */
export class DocumentOperation implements HttpOperation {
  readonly method: string;
  readonly paths: [PathTemplate];
  readonly fields = noFields();
  readonly body?: HttpBody;
  open?: 'body';
  readonly $defs?: JsonSchema;
  /** The required headers for which the document itself has the value, such as the version of the API. */
  readonly constants: Record<string, string> = {};

  constructor(
    { method, path, operation, item }: DeclaredOperation,
    schemas: DocumentSchemas,
    supplies: Supplies,
  ) {
    // Some documents add a fragment, to have several operations with one path.
    const [own = ''] = path.split('#');
    if (LEAVES_ITS_PLACE.test(own))
      throw new Error(`its path ${quote(path)} is not a plain path below the entry's url.`);
    const pieces = own.split(/\{([^{}]+)\}/);
    const [texts, names] = [0, 1].map((rest) => pieces.filter((_piece, index) => index % 2 === rest)) as [
      string[],
      string[],
    ];
    this.method = method;
    this.paths = [new PathTemplate(own, names, texts)];
    for (const name of names) this.fields.path.set(name, { json: { type: 'string' }, required: true });

    const conversion = new Conversion();
    const convert = (schema: unknown): JsonSchema => schemas.convert(schema, conversion);
    const declared = [item.parameters, operation.parameters]
      .filter(Array.isArray)
      .flat()
      .map((one) => schemas.follow(one));
    // One of the operation replaces that of its path.
    for (const parameter of new Map(
      declared.map((one) => [`${textOf(one.in)} ${textOf(one.name)}`, one]),
    ).values())
      this.addParameter(parameter, schemas, convert, supplies);
    this.body = this.describeBody(schemas.follow(operation.requestBody), schemas, convert);
    this.$defs = schemas.definitionsFor(conversion.needs);
  }

  private addParameter(
    parameter: JsonObject,
    schemas: DocumentSchemas,
    convert: (schema: unknown) => JsonSchema,
    supplies: Supplies,
  ): void {
    const { in: place, description, content } = parameter;
    const name = textOf(parameter.name);
    if (!name) throw new Error('one of its parameters has no name.');
    const [[contentType, media] = []] = Object.entries(isObject(content) ? content : {});
    const schema = parameter.schema ?? Object(media).schema;
    const required = place === 'path' || parameter.required === true;
    const field = (style?: string): HttpField => ({
      ...serializationOf({ style, ...parameter, contentType }),
      json: withoutUndefined({ ...convert(schema), ...(typeof description === 'string' && { description }) }),
      required,
    });
    const lowerName = name.toLowerCase();
    if (place === 'path') {
      if (this.fields.path.has(name)) this.fields.path.set(name, field());
    } else if (place === 'query') {
      if (!supplies.query(name)) this.fields.query.set(name, field('form'));
    } else if (place === 'header' && (isArgumentHeader(name) || supplies.isArgument(lowerName))) {
      this.fields.header.set(name, field());
    } else if (required && !(place === 'header' && DESCRIBED_ELSEWHERE.test(name))) {
      const json = schemas.follow(schema);
      const [only, other] = choicesOf(json) ?? [];
      const value = textOf(json.default ?? (other === undefined ? only : undefined));
      if (place === 'header' && /^[ -~]+$/.test(value)) this.constants[lowerName] = value;
      else if (place !== 'header' && place !== 'cookie')
        throw new Error(`its parameter ${quote(name)} is in a place that OpenAPI 3.1 does not have.`);
      else if (!supplies.header(place === 'cookie' ? place : lowerName)) {
        const orArgument =
          place === 'header' ? `, or make it an argument with in: { ${quote(name)}: 'header' }` : '';
        throw new Error(
          `it needs the ${place} ${quote(name)}, which nothing supplies. Add it to the entry's headers${orArgument}.`,
        );
      }
    }
  }

  private describeBody(
    { content, required, description }: JsonObject,
    schemas: DocumentSchemas,
    convert: (schema: unknown) => JsonSchema,
  ): HttpBody | undefined {
    const media = (isObject(content) ? content : {}) as Record<string, JsonObject | undefined>;
    const isOptional = required !== true;
    if (this.method === 'GET' || this.method === 'HEAD') {
      if (isOptional) return undefined;
      throw new Error(`it needs a body, which a ${this.method} request cannot have.`);
    }
    const schemaOf = (type: string): JsonObject => schemas.flattened(media[type]?.schema);
    const hasFiles = (type: string): boolean =>
      [...(fieldsIn(schemas.convert(schemaOf(type), new Conversion()))?.values() ?? [])].some(holdsFiles);
    const mediaType = bestMediaType(Object.keys(media), hasFiles);
    if (mediaType === undefined) return undefined;

    const kind = kindOf(mediaType);
    const schema = withoutUndefined({ description, ...schemaOf(mediaType) });
    if (kind === 'bytes' || isFile(schema))
      return { mediaType, isOptional, whole: { ...BINARY, description: schema.description } };
    if (kind === 'text')
      return {
        mediaType,
        isOptional,
        whole: textBodySchema(mediaType, convert({ ...schema, properties: undefined, items: undefined })),
      };
    const json = convert(schema);
    const fields = fieldsIn(json);
    if (!fields?.size) {
      if (kind === 'multipart' && JSON.stringify(json).includes('"binary"'))
        throw new Error('its files are not plain fields of its form.');
      return {
        mediaType,
        isOptional,
        whole: json.additionalProperties === false && fields ? undefined : json,
      };
    }
    for (const [name, field] of fields) {
      const how = serializationOf(Object(Object(media[mediaType]?.encoding)[name]) as JsonObject);
      // OpenAPI 3.1 may describe a file by its media type alone.
      const isBare =
        kind === 'multipart' &&
        !('type' in field.json || '$ref' in field.json) &&
        kindOf(how.contentType ?? '*/*') === 'bytes';
      this.fields.body.set(name, { ...field, ...how, ...(isBare && { json: { ...field.json, ...BINARY } }) });
    }
    if (json.additionalProperties) this.open = 'body';
    return { mediaType, isOptional };
  }
}

function serializationOf({ style, explode, contentType }: JsonObject): Serialization {
  return withoutUndefined({
    style: typeof style === 'string' ? style : undefined,
    explode: typeof explode === 'boolean' ? explode : undefined,
    contentType: typeof contentType === 'string' ? contentType : undefined,
  });
}
