// How an `openapi` entry reads its document, and which tools it makes of it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { boot, serve } from '../support/app.js';
import { folderWith } from '../support/cleanup.js';
import { CLIENTS, connect } from '../support/clients.js';
import { bodyOf, documentOf, parameter, startService } from '../support/service.js';
import { deferred, failureOf, until } from '../support/waiting.js';

/** Nothing in this file calls a tool at it. */
const url = 'http://127.0.0.1:1';
const ref = (name) => ({ $ref: `#/components/schemas/${name}` });
const load = (openapi, more) => boot({ mcpServers: { hr: { openapi, url, ...more } } });
const namesOf = ({ registry }) => registry.list().map(({ name }) => name);

const YAML = `openapi: 3.0
info: { title: HR, version: 1 }
x-shared: &shared
  summary: Liste der Büros
paths:
  /offices:
    get:
      <<: *shared
      operationId: offices/list
      parameters:
        - { in: query, name: since, schema: { type: string, default: 2024-01-31 } }
`;

function fileWith(content, name = 'hr.yaml') {
  const file = join(folderWith(), name);
  writeFileSync(file, content);
  return file;
}

const SMALL = documentOf({
  '/offices': {
    get: {
      operationId: 'offices/list',
      summary: 'Liste der Büros',
      parameters: [parameter('query', 'since', { schema: { type: 'string', default: '2024-01-31' } })],
    },
  },
});

it.each([
  ['YAML', () => fileWith(YAML)],
  ['YAML from Windows', () => fileWith(`\ufeff${YAML.replaceAll('\n', '\r\n')}`)],
  [
    'JSON with a byte order mark',
    () => fileWith(`\ufeff${JSON.stringify(SMALL, null, '\t')}`, 'hr api.json'),
  ],
  ['a file URL', () => pathToFileURL(fileWith(YAML))],
  ['a URL', async () => `${(await startService(() => YAML)).url}/docs`],
  ['the document', () => SMALL],
])('reads %s', async (_name, source) => {
  const { registry, connections } = await load(await source());
  expect(connections.status()).toEqual({ hr: { status: 'up', state: 'ready', tools: 1 } });
  expect(registry.get('hr__offices_list')).toMatchObject({
    description: 'Liste der Büros',
    annotations: { readOnlyHint: true },
    inputSchema: { type: 'object', properties: { since: { type: 'string', default: '2024-01-31' } } },
  });
});

it.each([
  ['missing', () => join(folderWith(), 'none.yaml'), /could not be read \(ENOENT\)$/],
  ['broken', () => fileWith('openapi: 3.1.0\npaths:\n  a: [1\n b: 2'), /is neither JSON nor YAML at line 4/],
  ['cut short', () => fileWith(JSON.stringify(SMALL).slice(0, -9)), /is neither JSON nor YAML/],
  [
    'made of aliases',
    () =>
      fileWith(
        `a0: &a0 [x]\n${Array.from({ length: 40 }, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]\n`).join('')}${YAML}`,
      ),
    /aliases that repeat too much/,
  ],
  ['its own alias', () => fileWith(`a: &a [*a]\n${YAML}`), /aliases .* that contain themselves/],
  ['empty', () => fileWith(''), /has no "openapi: 3.x"/],
  ['a page', () => fileWith('<!doctype html><title>Swagger UI</title>'), /Name the JSON or YAML itself/],
  ['Swagger 2', () => ({ swagger: '2.0', paths: {} }), /is Swagger 2. Convert it/],
  ['without paths', () => ({ openapi: '3.1.0' }), /has no paths/],
  [
    'not found',
    async () => (await startService((_request, response) => void response.writeHead(404).end())).url,
    /could not be read \(HTTP 404\)/,
  ],
  [
    'unreachable',
    async () => startService().then(async (service) => (await service.close(), service.url)),
    /could not be read \(ECONNREFUSED\)/,
  ],
  [
    'too long',
    () => fileWith(`${YAML}#${'x'.repeat(30_000)}`),
    /has more than the 20000 bytes of maxListBytes/,
  ],
  [
    'too large a list',
    () => documentOf(Object.fromEntries(Array.from({ length: 50 }, (_, at) => [`/p${at}`, { get: {} }]))),
    /tool list takes more than the 20000 bytes/,
  ],
])('is down, and the app goes on, if its document is %s', async (_name, source, reason) => {
  const { connections } = await load(await source(), { maxListBytes: 20_000 });
  expect(connections.status().hr).toMatchObject({
    status: 'down',
    tools: 0,
    error: expect.stringMatching(reason),
  });
});

it('ends the request for a document that does not come when the app closes', async () => {
  const closed = deferred();
  const service = await startService((_request, response) => void response.on('close', closed.resolve));
  const { moduleRef } = await load(service.url, { connectTimeoutMs: 50 });
  await until(() => service.requests.length > 0);
  await moduleRef.close();
  await closed.promise;
});

it('comes up once its document is mended, and keeps its tools if that breaks again', async () => {
  const file = fileWith('{');
  const app = await load(file);
  writeFileSync(file, YAML);
  await until(() => app.connections.status().hr.status === 'up');
  writeFileSync(file, YAML.replace('offices/list', 'sites'));
  await app.connections.refresh('hr');
  expect(namesOf(app)).toEqual(['hr__sites']);
  writeFileSync(file, '{');
  await expect(app.connections.refresh('hr')).rejects.toThrow('neither JSON nor YAML');
  expect([app.connections.status().hr.status, ...namesOf(app)]).toEqual(['up', 'hr__sites']);
});

it.each([
  [{ url: undefined }, /it has openapi, and no url/],
  [{ openapi: 7 }, /openapi: expected a path, a URL or the document/],
  [{ authProvider: { token: () => 't' } }, /unknown option "authProvider"/],
  [{ tools: { '*': { in: { Cookie: 'header' } } } }, /tools.\*.in.Cookie/],
  [{ openapi: 'none.yaml', required: true }, /required MCP server "hr" is not available.*ENOENT.*none\.yaml/],
])('stops the boot for %j', async (entry, message) => {
  expect((await failureOf(load(SMALL, entry))).message).toMatch(message);
});

it("gives the entry's headers only to its own service, and fetches no outside reference", async () => {
  const outside = await startService();
  const document = documentOf({
    '/a': { post: { operationId: 'a', requestBody: bodyOf({ $ref: `${outside.url}/a.json` }) } },
  });
  const [service, other] = [await startService(() => document), await startService(() => document)];
  const entry = { url: service.url, headers: { 'x-api-key': 'k' } };
  const { connections } = await load(`${service.url}/docs`, entry);
  await load(`${other.url}/docs`, entry);
  expect([service, other].map(({ requests }) => requests.map(({ headers }) => headers['x-api-key']))).toEqual(
    [['k'], [undefined]],
  );
  expect(connections.status().hr.withheld.a).toMatch(/outside the document/);
  expect(outside.requests).toEqual([]);
});

it('withholds each operation that cannot be a tool, and says why', async () => {
  const itself = { type: 'object', properties: {} };
  itself.properties = { left: itself, right: itself };
  const post = (operationId, more) => ({ post: { operationId, ...more } });
  const { connections, registry } = await load(
    documentOf(
      {
        '/fine': post('fine', {
          parameters: [
            parameter('header', 'Authorization', { required: true }),
            parameter('header', 'X-Trace'),
          ],
        }),
        '/dangling': post('dangling', { requestBody: bodyOf(ref('None')) }),
        '/loop': post('loop', { requestBody: bodyOf(ref('Loop')) }),
        '/itself': post('itself', { requestBody: bodyOf(itself) }),
        '/tenant': post('tenant', { parameters: [parameter('header', 'X-Tenant', { required: true })] }),
        '/cookie': post('cookie', { parameters: [parameter('cookie', 'sid', { required: true })] }),
        '/upload': post('elsewhere', { servers: [{ url: 'https://uploads.invalid' }] }),
        '/../admin': post('up'),
        '@other.invalid/': post('host'),
        '/search': { get: { operationId: 'search', requestBody: bodyOf({ type: 'object' }) } },
        '/split': { $ref: './split.yaml' },
      },
      { components: { schemas: { Loop: ref('Loop') } } },
    ),
  );
  expect(connections.status().hr).toMatchObject({ status: 'up', tools: 1 });
  expect(registry.get('hr__fine').inputSchema.properties).toEqual({});
  const reasons = {
    dangling: /None" leads to nothing/,
    loop: /Loop" leads to nothing/,
    itself: /contains itself without a \$ref/,
    tenant: /needs the header "X-Tenant", which nothing supplies/,
    cookie: /needs the cookie "sid"/,
    elsewhere: /a server of its own/,
    up: /not a plain path/,
    host: /not a plain path/,
    search: /a GET request cannot have/,
    any_split: /outside the document/,
  };
  expect(connections.status().hr.withheld).toEqual(
    Object.fromEntries(Object.entries(reasons).map(([name, why]) => [name, expect.stringMatching(why)])),
  );
});

it('names a tool by its operationId, or else by its request, and takes include and exclude', async () => {
  const paths = {
    '/people/{id}': { get: {}, delete: { operationId: 'people.remove' } },
    '/a': { get: { operationId: 'twin' } },
    '/b': { get: { operationId: 'twin' } },
  };
  const all = namesOf(await load(documentOf(paths)));
  expect(all).toEqual([
    'hr__get_people_id',
    'hr__people_remove',
    expect.stringMatching(/^hr__twin_/),
    expect.stringMatching(/^hr__twin_/),
  ]);
  const reversed = documentOf(Object.fromEntries(Object.entries(paths).reverse()));
  expect(namesOf(await load(reversed)).sort()).toEqual(all.toSorted());
  expect(
    namesOf(await load(documentOf(paths), { include: ['*people*'], exclude: ['*remove'], prefix: '' })),
  ).toEqual(['get_people_id']);
});

it.each(CLIENTS)("lists one flat input that a %s client takes, in JSON Schema's own terms", async (kind) => {
  const schemas = {
    Named: {
      type: 'object',
      required: ['id', 'name'],
      properties: {
        id: { type: 'integer', readOnly: true },
        name: { type: 'string', example: 'Ann', 'x-go-name': 'N' },
      },
    },
    Person: {
      allOf: [
        ref('Named'),
        {
          properties: {
            boss: ref('Named'),
            age: { type: 'integer', nullable: true, minimum: 0, exclusiveMinimum: true },
          },
        },
      ],
    },
  };
  const item = {
    parameters: [parameter('path', 'team'), parameter('query', '$top')],
    put: {
      operationId: 'save',
      parameters: [
        parameter('query', '$top', { schema: { type: 'integer' } }),
        parameter('header', 'If-Match'),
      ],
      requestBody: { $ref: '#/components/requestBodies/Person' },
    },
  };
  const openapi = documentOf(
    { '/teams/{team}': item },
    { components: { schemas, requestBodies: { Person: bodyOf(ref('Person')) } } },
  );
  const client = await connect(
    kind,
    (await serve({ mcpServers: { hr: { openapi, url, expose: true } } })).url,
  );
  expect((await client.listTools()).tools[0].inputSchema).toEqual({
    type: 'object',
    properties: {
      team: { type: 'string' },
      'If-Match': { type: 'string' },
      top: { type: 'integer', title: 'Stands for $top' },
      name: { type: 'string' },
      boss: { $ref: '#/$defs/Named' },
      age: { type: ['integer', 'null'], minimum: 0, exclusiveMinimum: 0 },
    },
    required: ['team', 'name'],
    $defs: { Named: { type: 'object', required: ['name'], properties: { name: { type: 'string' } } } },
  });
});

it('bounds the listing of a tool where every schema leads to every other', async () => {
  const count = 2000;
  const links = (at) =>
    Object.fromEntries([1, 2, 3].map((step) => [`to${step}`, ref(`S${(at * 3 + step) % count}`)]));
  const schemas = Object.fromEntries(
    Array.from({ length: count }, (_, at) => [
      `S${at}`,
      { type: 'object', description: 'd'.repeat(200), properties: links(at) },
    ]),
  );
  const { registry } = await load(
    documentOf(
      { '/a': { post: { operationId: 'a', requestBody: bodyOf(ref('S0')) } } },
      { components: { schemas } },
    ),
  );
  const { inputSchema } = registry.get('hr__a');
  expect(JSON.stringify(inputSchema).length).toBeLessThan(50_000);
  expect(inputSchema.$defs.S1.properties.to1).toEqual({ $ref: '#/$defs/S4' });
  for (const [, name] of JSON.stringify(inputSchema).matchAll(/#\/\$defs\/(\w+)/g))
    expect(inputSchema.$defs[name].type).toBe('object');
});
