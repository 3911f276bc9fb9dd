import type { ApplicationConfig } from '@nestjs/core';
import {
  type HandlerParameter,
  handlerParametersOf,
  pathsOf,
  type Route,
  swaggerMetadata,
} from '../../nest/controller-route.js';
import { ROUTES_ONLY } from '../../nest/pipeline/app-enhancers.js';
import { declaredEnhancers } from '../../nest/pipeline/method-target.js';
import { type UploadField, uploadFieldsOf } from '../../nest/upload-fields.js';
import {
  bestMediaType,
  BINARY,
  holdsFiles,
  type HttpBody,
  type HttpField,
  type HttpFields,
  type HttpOperation,
  isArgumentHeader,
  isFile,
  isReservedHeader,
  kindOf,
  MULTIPART,
  noFields,
  textBodySchema,
} from '../../rest/http-operation.js';
import type { PathTemplate } from '../../rest/path-template.js';
import { Definitions, fieldsIn, isObjectSchema } from '../../schema/json/refs.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { withoutUndefined } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { templatesOf } from './route-address.js';
import { documentedOn, parametersOf, type RouteParameter } from './route-parameters.js';
import type { RouteToolOptions } from './route-tool.decorator.js';

const WITH_BODY = ['POST', 'PUT', 'PATCH'];
const TEXT: JsonSchema = { type: 'string' };

/** A route as an HTTP operation, by its decorators, by Swagger's and by its tool's `in`. */
export class RouteDescription implements HttpOperation {
  readonly method: string;
  /** Without the global prefix and the version, which `main.ts` has yet to set. */
  readonly paths: PathTemplate[];
  readonly fields = noFields();
  readonly body?: HttpBody;
  readonly open?: HttpOperation['open'];
  readonly $defs?: JsonSchema;
  readonly parameters: readonly RouteParameter[];
  /** The fields whose type is not known. */
  untyped: string[] = [];
  /** What the boot has to say about it. Each text goes on with the names of the tools. */
  readonly warnings: string[] = [];
  /** The schema of a body that has no fields to list. */
  private whole?: JsonSchema;
  private hasAddedFile = false;

  /** `hasOwnInput` is for a tool with an `inputSchema`, which can list more than the route declares. */
  constructor(
    private readonly route: Route,
    config: ApplicationConfig,
    places: RouteToolOptions['in'] = {},
    hasOwnInput = false,
  ) {
    const declared = handlerParametersOf(route);
    const definitions = new Definitions();
    this.parameters = parametersOf(route, declared);
    this.paths = templatesOf(pathsOf(route, config));
    for (const parameter of this.parameters) this.collect(parameter, definitions);
    this.$defs = definitions.$defs;
    this.fitPath();
    const { query, body } = this.fields;
    const isDescribed = query.size > 0 || ![...body.values()].every(holdsFiles);
    this.place(places);
    this.keepArgumentHeaders(places);
    this.body = this.describeBody(declared);
    this.method = route.verb === 'ALL' ? (this.body ? 'POST' : 'GET') : route.verb;
    this.open = this.openPlace(declared, isDescribed, hasOwnInput);
  }

  /** Whether the body has to be parsed by the time that the guards have passed. An interceptor or the handler may read a file. */
  get needsParsedBody(): boolean {
    const { route, body, fields, parameters } = this;
    const isTaken = parameters.some(({ place, isRead }) => place === 'body' && isRead);
    if (!isTaken || !body?.mediaType || [...fields.body.values()].some(holdsFiles)) return false;
    return declaredEnhancers(route.type, route.handler).interceptors.every(
      (one) => ROUTES_ONLY in Object(one),
    );
  }

  private collect(parameter: RouteParameter, definitions: Definitions): void {
    const { place, name, required, untyped, serialization } = parameter;
    const json = definitions.adopt(parameter.json, name ?? place);
    const fields: HttpFields | undefined = name
      ? new Map([[name, { json, required, ...serialization }]])
      : fieldsIn(json);
    for (const [key, field] of fields ?? []) {
      const known = this.fields[place].get(key);
      this.fields[place].set(
        key,
        known ? { ...field, ...known, json: { ...field.json, ...known.json } } : field,
      );
    }
    // A body of no known type is most likely an object.
    if (place === 'body' && !name && !fields?.size)
      this.whole = untyped.includes('') ? { ...json, type: 'object' } : json;
    if (place === 'query' || place === 'body')
      this.untyped.push(...untyped.map((at) => [name, at].filter(Boolean).join('.') || place));
  }

  /** The paths say which path fields there are, whatever the handler declares. One of unknown type is text. */
  private fitPath(): void {
    const {
      fields: { path },
      paths,
    } = this;
    const declared = new Map(path);
    path.clear();
    for (const name of new Set(paths.flatMap(({ names }) => names))) {
      const field: Partial<HttpField> = declared.get(name) ?? {};
      const { json = {}, style, explode, contentType } = field;
      // A pipe may turn the text into an entity, which is then the parameter's type. Only a style says otherwise.
      const isEntity = isObjectSchema(json) && (style ?? explode ?? contentType) === undefined;
      const isTyped = 'type' in json || 'anyOf' in json;
      const required = paths.every(({ names }) => names.includes(name));
      path.set(name, { ...field, json: isEntity ? TEXT : isTyped ? json : { ...json, ...TEXT }, required });
    }
  }

  /** Applies `in`. A field that the route declares in another place is moved, with its schema. */
  private place(places: NonNullable<RouteToolOptions['in']>): void {
    const { path, query, header, body } = this.fields;
    for (const [name, place] of Object.entries(places)) {
      if (path.has(name))
        throw new Error(`in.${name}: it is a parameter of the path, and cannot go elsewhere.`);
      const ofHeader = [...header.keys()].find((other) => other.toLowerCase() === name.toLowerCase()) ?? name;
      const known = header.get(ofHeader) ?? query.get(name) ?? body.get(name);
      for (const fields of [header, query, body]) fields.delete(fields === header ? ofHeader : name);
      if (place === 'file' || place === 'files')
        this.addFile({ name, maxCount: place === 'file' ? 1 : undefined });
      else this.fields[place].set(name, known ?? { json: place === 'header' ? TEXT : {}, required: false });
    }
  }

  private keepArgumentHeaders(places: NonNullable<RouteToolOptions['in']>): void {
    const { header } = this.fields;
    for (const [name, field] of header) {
      if (places[name] === 'header' || isArgumentHeader(name)) {
        if (!('type' in field.json)) header.set(name, { ...field, json: { ...field.json, ...TEXT } });
        continue;
      }
      header.delete(name);
      if (!field.required || isReservedHeader(name)) continue;
      this.warnings.push(
        `No argument supplies the required header ${quote(name)}. A caller has to send it with its request, unless server.actAs gives it. If a model may choose it, add in: { ${quote(name)}: 'header' } to these tools`,
      );
    }
  }

  private describeBody(declared: readonly HandlerParameter[]): HttpBody | undefined {
    const { route, fields, parameters } = this;
    const { body } = fields;
    const isUpload = this.addUploads(declared);
    const hasFiles = [...body.values()].some(holdsFiles);
    // A controller that declares multipart does so for its uploads. Nothing would parse that for its other routes.
    const ofHandler = swaggerMetadata<string[]>('apiConsumes', route.handler) ?? [];
    const consumes = documentedOn<string>(route, 'apiConsumes').filter(
      (type) => hasFiles || kindOf(type) !== 'multipart' || ofHandler.includes(type),
    );
    const mediaType = bestMediaType(isUpload ? [MULTIPART] : consumes, () => hasFiles);
    const isDeclared = body.size > 0 || parameters.some(({ place }) => place === 'body');
    // `@ApiConsumes` on a controller also reaches its routes that take no body.
    if (!isDeclared && !(mediaType && WITH_BODY.includes(route.verb))) return undefined;

    const kind = mediaType && kindOf(mediaType);
    if (kind === 'text' || kind === 'bytes') {
      body.clear();
      this.untyped = [];
      const { description } = this.whole ?? {};
      const isBytes = kind === 'bytes' || isFile(this.whole);
      return {
        mediaType,
        whole: isBytes
          ? withoutUndefined({ ...BINARY, description })
          : textBodySchema(mediaType as string, this.whole),
      };
    }
    const whole = kind === 'multipart' && hasFiles ? undefined : this.whole;
    return { mediaType, whole, isOptional: !isDeclared };
  }

  /** Adds the file fields that an interceptor takes, and returns whether the route is an upload. */
  private addUploads(declared: readonly HandlerParameter[]): boolean {
    const { body } = this.fields;
    const taken = uploadFieldsOf(this.route);
    const read = declared.find(({ place }) => place === 'file' || place === 'files');
    for (const field of typeof taken === 'object' ? taken : []) this.addFile(field);
    if (![...body.values()].some(holdsFiles) && (read || taken === 'unnamed')) {
      const name = read?.place === 'files' ? 'files' : 'file';
      this.addFile({ name, maxCount: name === 'file' ? 1 : undefined });
      this.warnings.push(
        `Nothing tells the name of the upload's field, so it is sent as "${name}". If it has another, say so, as with in: { avatar: '${name}' }, for these tools`,
      );
    }
    return this.hasAddedFile || read !== undefined || taken === 'unnamed';
  }

  private addFile({ name, maxCount }: UploadField): void {
    const known = this.fields.body.get(name);
    const form = maxCount === 1 ? BINARY : { type: 'array', items: BINARY, maxItems: maxCount };
    const json = withoutUndefined({ ...form, description: known?.json.description });
    this.fields.body.set(name, { json, required: known?.required ?? false });
    this.untyped = this.untyped.filter((path) => path !== name);
    this.hasAddedFile = true;
  }

  /** Where a field goes that is not listed, if it is safe to send one at all. */
  private openPlace(
    declared: readonly HandlerParameter[],
    isDescribed: boolean,
    hasOwnInput: boolean,
  ): HttpOperation['open'] {
    const { body, parameters, route } = this;
    const takesFields = !body?.whole || isObjectSchema(body.whole);
    const spare = (body ?? WITH_BODY.includes(route.verb)) && takesFields ? 'body' : 'query';
    if (hasOwnInput) return spare;
    const takingAll = (['body', 'query'] as const).flatMap((place) =>
      parameters
        .filter((one) => one.place === place && !one.name && (place === 'query' || takesFields))
        .map(({ json }) => ({ place, json })),
    );
    // Beside described fields, an unknown one is most likely a misspelt one.
    if (isDescribed)
      return takingAll.find(({ json }) => json.additionalProperties && fieldsIn(json)?.size)?.place;
    return takingAll[0]?.place ?? (declared.some(({ place }) => place === 'request') ? spare : undefined);
  }
}
