import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { defineTool } from 'nestjs-mcp-tools';
import { attachTools } from 'nestjs-mcp-tools/sdk';
import { OUTPUTS, tools } from '../fixtures/awkward-tools.js';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect } from '../support/clients.js';
import { fixture } from '../support/processes.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { failureOf } from '../support/waiting.js';

const SERVER = fixture('awkward-server.js');
const holding = (value, more?) => ({ type: 'object', properties: { value }, ...more });

async function expectAllTaken(client, { prefix = '', isModern = false, options = undefined } = {}) {
  expect((await client.names()).sort()).toEqual(tools.map(({ name }) => prefix + name).sort());
  for (const [name, [, value]] of Object.entries(OUTPUTS)) {
    const isObject = typeof value === 'object' && value !== null && !Array.isArray(value);
    const { structuredContent } = await client.call(prefix + name, {}, options);
    expect([name, structuredContent]).toEqual([name, isModern || isObject ? value : { result: value }]);
  }
  expect((await client.call(`${prefix}tuple`, { fail: true }, options)).isError).toBe(true);
}

describe.each(CLIENTS)('a %s client lists every tool and takes every result', (kind) => {
  const isModern = kind === 'modern';

  it('over HTTP', async () => {
    await expectAllTaken(await connect(kind, (await serve({ tools })).url), { isModern });
  });

  it('over HTTP, when the SDK answers', async () => {
    const client = await connect(kind, (await serve({ tools, viaSdk: true })).url);
    await expectAllTaken(client, { isModern, options: { onprogress() {} } });
  });

  it('over stdio', async () => {
    await expectAllTaken(await connect(kind, [SERVER]), { isModern });
  });

  it('through a gateway', async () => {
    const { url } = await serve({ tools });
    const gateway = await serve({ mcpServers: { far: { url, expose: true } } });
    await expectAllTaken(await connect(kind, gateway.url), { prefix: 'far__', isModern });
  });

  it('of a copy of a tool', async () => {
    const { url } = await serve({ tools: tools.map((tool) => ({ ...tool, name: `my_${tool.name}` })) });
    const client = await connect(kind, url);
    await client.listTools();
    for (const name of ['tuple', 'duration', 'escape'])
      expect((await client.call(`my_${name}`)).structuredContent).toEqual(OUTPUTS[name][1]);
  });
});

describe.each(['v1', 'legacy'])('a %s client lists every tool of a bridge', (kind) => {
  it.each([McpServer, Server])('and takes every result of attachTools (%#)', async (Type) => {
    const server = new Type({ name: 'theirs', version: '1' });
    attachTools(server, (await boot({ tools })).registry);
    const [near, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far);
    await expectAllTaken(await connect(kind, near));
  });

  it('and takes every result of FastMCP', async () => {
    const client = await connect(kind, [SERVER, 'fastmcp']);
    expect(await client.names()).toHaveLength(tools.length);
    for (const { name } of tools) expect((await client.call(name)).isError).toBeFalsy();
  });
});

it('a JSON Schema that every client reads alike is listed as it is written', async () => {
  const day = { type: 'string', format: 'date', pattern: '^2.', minLength: 10 };
  const outputSchema = holding(
    { oneOf: [{ $ref: '#/$defs/day' }, { not: { type: 'string' } }] },
    { $defs: { day } },
  );
  const { url } = await serve({ tools: [defineTool({ name: 't', outputSchema, execute() {} })] });
  for (const kind of CLIENTS)
    expect((await (await connect(kind, url)).listTools()).tools[0].outputSchema).toEqual(outputSchema);
});

describe("a remote's result", () => {
  const text = (more) => ({ type: 'string', ...more });
  const links = Array.from({ length: 800 }, (_, at) => [`d${at}`, holding({ $ref: `#/$defs/d${at + 1}` })]);
  const nested = (depth) => (depth === 0 ? {} : { items: nested(depth - 1) });
  const CASES = {
    noZone: [holding(text({ format: 'date-time' })), '2026-03-04T10:20:30.123456'],
    eitherFormat: [
      holding({ oneOf: [text({ format: 'date' }), text({ format: 'date-time' })] }),
      '2026-03-04',
    ],
    notFormat: [holding({ not: { format: 'date' } }), 'a'],
    python: [holding(text({ pattern: '(?i)^(?P<word>\\w+)\\Z' })), 'Köln'],
    pythonKeys: [holding({ patternProperties: { '\\Aa': {} }, additionalProperties: false }), { a: 1 }],
    cents: [holding({ multipleOf: 0.01 }), 19.99],
    draft4: [
      holding(
        { minimum: 0, exclusiveMinimum: true },
        { id: 'a', $schema: 'http://json-schema.org/draft-04/schema#' },
      ),
      1,
    ],
    ownDialect: [holding(true, { $schema: 'https://example.com/dialect' }), 1],
    gone: [holding({ $ref: '#/components/schemas/Gone' }), 1],
    outside: [holding({ $ref: 'other.json' }), 1],
    circle: [
      holding({ $ref: '#/$defs/a' }, { $defs: { a: { $ref: '#/$defs/b' }, b: { $ref: '#/$defs/a' } } }),
      1,
    ],
    malformed: [
      holding({ type: 'any', enum: [], minimum: '1', dependencies: 1, nullable: true }, { required: [1] }),
      1,
    ],
    namedData: [holding({}, { 'x-a': { $id: 'urn:a', a: 1 }, 'x-b': { $id: 'urn:a', a: 2 } }), 1],
    longChain: [holding({ $ref: '#/$defs/d0' }, { $defs: Object.fromEntries(links) }), {}],
    huge: [holding({ enum: Array.from({ length: 20_000 }, (_, at) => at) }), 1],
    deep: [holding(nested(1000)), []],
  };
  const gatewayTo = async (cases) => {
    const remote = await scriptedRemote({
      'tools/call': ({ name }) => ({ content: [], structuredContent: { value: cases[name][1] } }),
    });
    remote.tools = Object.entries(cases).map(([name, [outputSchema]]) => listed(name, { outputSchema }));
    return serve({ mcpServers: { far: { url: remote.url, expose: true } } });
  };

  it.each(CLIENTS)('reaches a %s client, whatever its schema would mean to JavaScript', async (kind) => {
    const client = await connect(kind, (await gatewayTo(CASES)).url);
    expect(await client.names()).toHaveLength(Object.keys(CASES).length);
    for (const [name, [, value]] of Object.entries(CASES))
      expect([name, (await client.call(`far__${name}`)).structuredContent]).toEqual([name, { value }]);
  });

  it('is still checked by the rest of its schema, also behind a reference that had to move', async () => {
    const moved = holding({ $ref: '#/properties/other/oneOf/0' });
    moved.properties.other = { oneOf: [text({ format: 'date' })] };
    const { registry } = await gatewayTo({ moved: [moved, 1] });
    expect((await failureOf(registry.call('far__moved'))).code).toBe('INVALID_OUTPUT');
  });

  it.each(CLIENTS)('reaches a %s client without the nulls that its schema refuses', async (kind) => {
    const row = { type: 'object', properties: { note: text(), owner: { type: ['string', 'null'] } } };
    const rows = [holding({ type: 'array', items: row }), [{ note: null, owner: null }]];
    const client = await connect(kind, (await gatewayTo({ rows })).url);
    await client.listTools();
    expect((await client.call('far__rows')).structuredContent).toEqual({ value: [{ owner: null }] });
  });
});

describe("a remote's input schema", () => {
  const start = async (value, more?) => {
    const remote = await scriptedRemote();
    const properties = { value, count: { type: 'number' } };
    remote.tools = [listed('t', { inputSchema: { type: 'object', properties, ...more } })];
    return { remote, ...(await boot({ mcpServers: { far: { url: remote.url } } })) };
  };
  const DRAFT_7 = { $schema: 'http://json-schema.org/draft-07/schema#', definitions: { any: {} } };

  it.each([
    [{ pattern: '(?i)^abc$' }, 'ABC'],
    [{ pattern: '^(?P<year>\\d{4})$' }, '2026'],
    [{ pattern: '\\Aabc\\z' }, 'abc'],
    [{ pattern: '^[[:alpha:]]+$' }, 'abc'],
    [{ pattern: '^\\pL++$' }, 'abc'],
    [{ pattern: '^a{,3}$' }, 'aa'],
    [{ not: { pattern: '(?i)^abc$' } }, 'other'],
    [{ format: 'date-time' }, '2026-03-04T10:20:30'],
    [{ oneOf: [{ format: 'date' }, { format: 'date-time' }] }, '2026-03-04'],
    [{ multipleOf: 0.1 }, Math.fround(0.3)],
    [{ $ref: '#/definitions/any', maxLength: 1 }, 'abc', DRAFT_7],
  ])('leaves %j to the server, and checks the rest', async (...[schema, value, more]) => {
    const { registry, remote } = await start(schema, more);
    await registry.call('far__t', { value });
    expect(remote.received.at(-1).params.arguments).toEqual({ value });
    expect((await failureOf(registry.call('far__t', { value, count: [] }))).message).toContain('count:');
  });

  it.each([
    ['^\\w+$', 'Köln'],
    ['^\\p{Han}+$', '漢'],
    ['^abc$', 'abc\n'],
  ])('leaves it to the server whether %s matches %j', async (pattern, value) => {
    const { registry, remote } = await start({ pattern });
    await registry.call('far__t', { value, count: null });
    expect(remote.received.at(-1).params.arguments).toEqual({ value });
  });
});
