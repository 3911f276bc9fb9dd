// One input reaches the handler the same from a plain HTTP client, from a route tool, and from an `openapi` entry that
// is made from the app's own Swagger document. The plain client follows the table of examples in OpenAPI 3.1.
import { Controller, Post, Req, UseInterceptors } from '@nestjs/common';
import * as onExpress from '@nestjs/platform-express';
import * as onFastify from '@nestjs/platform-fastify';
import {
  ApiBody,
  ApiConsumes,
  ApiHeader,
  ApiParam,
  ApiQuery,
  DocumentBuilder,
  SwaggerModule,
} from '@nestjs/swagger';
import fc from 'fast-check';
import { serve } from '../support/app.js';
import { connect } from '../support/clients.js';

const TEXT = { type: 'string' };
const FILE = { type: 'string', format: 'binary' };
const SCHEMAS = {
  text: TEXT,
  number: { type: 'number' },
  flag: { type: 'boolean' },
  list: { type: 'array', items: TEXT },
  object: { type: 'object', properties: { r: TEXT, g: { type: 'integer' } } },
};

const anyText = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...'&=?#/%+ ,;|.[]"\\\'*'),
    fc.string({ unit: 'grapheme', minLength: 1, maxLength: 1 }),
  ),
  maxLength: 5,
});
const ascii = fc.stringMatching(/^[!-~]([ -~]{0,4}[!-~])?$/);
const valuesOf = (text) => ({
  text,
  number: fc.integer().map((whole) => whole / 4),
  flag: fc.boolean(),
  list: fc.array(text, { minLength: 1, maxLength: 3 }),
  object: fc.record({ r: text, g: fc.integer() }, { noNullPrototype: true }),
});

const e = encodeURIComponent;
const itemsOf = (value) =>
  typeof value === 'object' && !Array.isArray(value) ? Object.entries(value).flat() : [value].flat();
const joined = (value, between, escape = e) =>
  itemsOf(value)
    .map((item) => escape(item))
    .join(between);
const exploded = (value, between, prefix = '', escape = e) =>
  typeof value === 'object' && !Array.isArray(value)
    ? Object.entries(value)
        .map(([key, item]) => `${key}=${escape(item)}`)
        .join(between)
    : [value]
        .flat()
        .map((item) => prefix + escape(item))
        .join(between);

const ALL = Object.keys(SCHEMAS);
/** The place, the style, `explode`, the kinds of value, the delimiter that no item may hold, and how it is written. */
const STYLES = [
  ['path', 'simple', false, ALL, ',', (value) => joined(value, ',')],
  ['path', 'simple', true, ALL, ',', (value) => exploded(value, ',')],
  ['path', 'label', false, ALL, ',', (value) => `.${joined(value, ',')}`],
  ['path', 'label', true, ALL, '.', (value) => `.${exploded(value, '.')}`],
  ['path', 'matrix', false, ALL, ',', (value) => `;v=${joined(value, ',')}`],
  ['path', 'matrix', true, ALL, ';', (value) => `;${exploded(value, ';', 'v=')}`],
  [
    'query',
    undefined,
    undefined,
    ['text', 'number', 'flag', 'list'],
    undefined,
    (value) => exploded(value, '&', 'v='),
  ],
  ['query', 'form', false, ALL, ',', (value) => `v=${joined(value, ',')}`],
  ['query', 'form', true, ALL, undefined, (value) => exploded(value, '&', 'v=')],
  ['query', 'spaceDelimited', false, ['list', 'object'], ' ', (value) => `v=${joined(value, '%20')}`],
  ['query', 'pipeDelimited', false, ['list', 'object'], '|', (value) => `v=${joined(value, '%7C')}`],
  ['query', 'deepObject', true, ['object'], undefined, ({ r, g }) => `v%5Br%5D=${e(r)}&v%5Bg%5D=${g}`],
  ['query', 'json', undefined, ['list', 'object'], undefined, (value) => `v=${e(JSON.stringify(value))}`],
  ['header', 'simple', false, ALL, ',', (value) => joined(value, ',', String)],
  ['header', 'simple', true, ALL, ',', (value) => exploded(value, ',', '', String)],
];

function parameterCases([place, style, explode, kinds, delimiter, write]) {
  const text = (place === 'header' ? ascii : anyText).filter(
    (one) => place !== 'path' || !/^$|(^|[/\\])\.\.?([/\\;]|$)/.test(one),
  );
  return kinds.map((kind) => {
    const how =
      style === 'json'
        ? { content: { 'application/json': { schema: SCHEMAS[kind] } } }
        : { style, explode, schema: SCHEMAS[kind] };
    const decorate = { path: ApiParam, query: ApiQuery, header: ApiHeader }[place];
    return {
      label: `${place} ${style} ${explode} ${kind}`,
      path: place === 'path' ? '/:v' : '',
      decorators: [decorate({ name: 'v', ...how })],
      inputs: fc.record({ v: valuesOf(text)[kind] }),
      isRefused: ({ v }) =>
        typeof v === 'object' && itemsOf(v).some((item) => delimiter && String(item).includes(delimiter)),
      request: ({ v }) =>
        ({
          path: { suffix: `/${write(v)}` },
          query: { suffix: `?${write(v)}` },
          header: { headers: { v: write(v) } },
        })[place],
    };
  });
}

function bodyCases({ FilesInterceptor }) {
  const values = valuesOf(anyText);
  const bytes = fc
    .uint8Array({ minLength: 1, maxLength: 40 })
    .map((array) => Buffer.from(array).toString('base64'));
  const file = fc.record({
    name: fc.stringMatching(/^[a-z][\w "é-]{0,8}\.bin$/),
    type: fc.constantFrom('image/png', 'text/csv'),
    base64: bytes,
  });
  const fields = { type: 'object', properties: SCHEMAS };
  const pairsOf = ({ object, ...rest }) => [
    ...Object.entries(rest).flatMap(([key, value]) => [value].flat().map((item) => [key, String(item)])),
    ...Object.entries(object ?? {}).map(([key, item]) => [`object[${key}]`, String(item)]),
  ];
  const body = (type, schema, inputs, write, ...more) => ({
    label: type,
    path: '',
    decorators: [ApiConsumes(type), ApiBody({ schema }), ...more],
    inputs,
    request: (input) => ({
      body: write(input),
      headers: type.startsWith('multipart') ? {} : { 'content-type': type },
    }),
  });
  const formOf = ({ files, ...rest }) => {
    const form = new FormData();
    for (const [key, text] of pairsOf(rest)) form.append(key, text);
    for (const { name, type, base64 } of files)
      form.append('files', new Blob([Buffer.from(base64, 'base64')], { type }), name);
    return form;
  };
  const { object: _object, ...flat } = values;
  const filled = anyText.map((text) => `<${text}>`);
  return [
    body('application/json', fields, fc.record(values), JSON.stringify),
    body(
      'application/merge-patch+json',
      fields,
      fc.record(values, { requiredKeys: ['text'] }),
      JSON.stringify,
    ),
    body('application/json-patch+json', SCHEMAS.list, fc.record({ body: values.list }), (input) =>
      JSON.stringify(input.body),
    ),
    body('application/x-www-form-urlencoded', fields, fc.record(values), (input) =>
      String(new URLSearchParams(pairsOf(input))),
    ),
    body('text/plain', TEXT, fc.record({ body: filled }), (input) => input.body),
    body('application/xml', TEXT, fc.record({ body: filled }), (input) => input.body),
    body('application/octet-stream', FILE, fc.record({ body: fc.record({ base64: bytes }) }), (input) =>
      Buffer.from(input.body.base64, 'base64'),
    ),
    body(
      'multipart/form-data',
      { type: 'object', properties: { ...SCHEMAS, files: { type: 'array', items: FILE } } },
      fc.record({ ...flat, files: fc.array(file, { minLength: 1, maxLength: 2 }) }),
      formOf,
      UseInterceptors(FilesInterceptor('files')),
    ),
  ];
}

function controllerOf(cases) {
  @Controller('echo')
  class EchoController {}
  const { prototype } = EchoController;
  cases.forEach(({ path, decorators }, index) => {
    const key = `case${index}`;
    const { [key]: handler } = {
      [key]: ({ url, params, headers, body, files }) => ({
        params: { ...params },
        query: [...new URL(url, 'http://app').searchParams],
        header: headers.v,
        type: headers['content-type']?.split(';')[0],
        body,
        // On Fastify, it is a method of the request until an interceptor replaces it.
        files: files?.map?.(({ originalname, mimetype, buffer }) => [originalname, mimetype, buffer]),
      }),
    };
    prototype[key] = handler;
    Req()(prototype, key, 0);
    Reflect.decorate(
      [Post(key + path), ...decorators],
      prototype,
      key,
      Object.getOwnPropertyDescriptor(prototype, key),
    );
  });
  return EchoController;
}

const PARSERS = {
  express: (app) =>
    app
      .useBodyParser('json', { type: ['json', '+json'] })
      .useBodyParser('text', { type: ['text', 'xml'] })
      .useBodyParser('raw'),
  fastify(app) {
    const fastify = app.getHttpAdapter().getInstance();
    fastify.addContentTypeParser(/\+json/, { parseAs: 'string' }, async (_request, text) => JSON.parse(text));
    fastify.addContentTypeParser('application/xml', { parseAs: 'string' }, async (_request, text) => text);
    fastify.addContentTypeParser(
      'application/octet-stream',
      { parseAs: 'buffer' },
      async (_request, bytes) => bytes,
    );
  },
};

it.each([
  ['express', onExpress],
  ['fastify', onFastify],
])(
  'reaches the handler the same in every place, style and media type on %s',
  async (platform, interceptors) => {
    const cases = [...STYLES.flatMap(parameterCases), ...bodyCases(interceptors)];
    const withHeader = { in: { v: 'header' } };
    const rules = (nameOf) =>
      Object.fromEntries(
        cases.flatMap(({ label }, index) =>
          label.startsWith('header') ? [[nameOf(index), withHeader]] : [],
        ),
      );
    let document;
    const { origin, url, connections } = await serve({
      platform,
      adapter:
        platform === 'fastify'
          ? new onFastify.FastifyAdapter({ routerOptions: { maxParamLength: 1000 } })
          : undefined,
      controllers: [controllerOf(cases)],
      routes: { include: ['*'], tools: rules((index) => `echo_case${index}`) },
      main(app) {
        PARSERS[platform](app);
        document = SwaggerModule.createDocument(app, new DocumentBuilder().build());
      },
    });
    const tools = rules((index) => `EchoController_case${index}`);
    await connections.add('self', { openapi: document, url: origin, tools, expose: true });
    expect(connections.status().self).toEqual({ status: 'up', state: 'ready', tools: cases.length });
    const client = await connect('modern', url);

    let refusals = 0;
    for (const [index, { label, inputs, request, isRefused }] of cases.entries()) {
      await fc.assert(
        fc.asyncProperty(inputs, async (input) => {
          const results = [
            await client.call(`echo_case${index}`, input),
            await client.call(`self__EchoController_case${index}`, input),
          ];
          if (isRefused?.(input)) {
            refusals++;
            for (const { content } of results)
              expect(content[0].text).toMatch(/invalid arguments: v: is sent with/);
            return;
          }
          const { suffix = '', ...init } = request(input);
          const response = await fetch(`${origin}/echo/case${index}${suffix}`, { method: 'POST', ...init });
          const plain = await response.json();
          expect([label, response.status]).toEqual([label, 201]);
          expect([label, ...results.map((result) => result.structuredContent ?? result)]).toEqual([
            label,
            plain,
            plain,
          ]);
        }),
        { numRuns: 8 },
      );
    }
    expect(refusals).toBeGreaterThan(0);
  },
  60_000,
);
