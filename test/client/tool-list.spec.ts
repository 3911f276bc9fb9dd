import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { failureOf, until } from '../support/waiting.js';

async function start(tools, { handlers, ...options } = {}) {
  const remote = Object.assign(await scriptedRemote(handlers), { tools });
  const booted = await boot({ mcpServers: { far: { url: remote.url, ...options } } });
  return { remote, ...booted, names: () => booted.registry.list().map(({ name }) => name) };
}

const taking = (type, more) => ({ inputSchema: { type: 'object', properties: { a: { type } }, ...more } });

describe("a remote's tool list", () => {
  it('is read to its last page', async () => {
    const page = ({ cursor = 0 }) => ({
      tools: [listed(`t${cursor}`)],
      nextCursor: cursor < 2 ? String(Number(cursor) + 1) : null,
    });
    expect((await start([], { handlers: { 'tools/list': page } })).names()).toEqual([
      'far__t0',
      'far__t1',
      'far__t2',
    ]);
  });

  it('ends with a clear error when a cursor repeats', async () => {
    const handlers = { 'tools/list': () => ({ tools: [], nextCursor: 'again' }) };
    await expect(start([], { handlers, required: true })).rejects.toThrow(/"far".*repeats a cursor/);
  });

  it('follows a change without a notice in one step, and keeps the last good list', async () => {
    const { remote, registry, names, connections } = await start(
      [listed('kept'), listed('gone'), listed('edited')],
      { heartbeatMs: 100 },
    );
    const changes = [];
    registry.changes$.subscribe((change) => changes.push(change));
    remote.tools = [listed('kept'), listed('new'), listed('edited', { description: 'Now' })];
    await until(() => changes.length);
    remote.tools = 'nonsense';
    await expect(connections.refresh('far')).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    expect(names()).toEqual(['far__edited', 'far__kept', 'far__new']);
    expect(changes).toMatchObject([
      { added: [{ name: 'far__new' }], removed: [{ name: 'far__gone' }], updated: [{ name: 'far__edited' }] },
    ]);
  });

  it('expires when the server says', async () => {
    let lists = 0;
    const { registry } = await start([], {
      handlers: { 'tools/list': () => ({ tools: [listed(`t${++lists}`)], ttlMs: 10 }) },
    });
    await until(() => registry.get('far__t2'));
    expect(registry.get('far__t1')).toBeUndefined();
  });

  it('loses only the tools that are broken, and fetches nothing for them', async () => {
    const outside = await scriptedRemote();
    const { names, registry, log } = await start([
      listed('broken', taking('text')),
      listed('outside', { inputSchema: { type: 'object', properties: { a: { $ref: outside.url } } } }),
      { description: 'nameless' },
      null,
      listed('number', taking('number', { $id: 'urn:same' })),
      listed('number'),
      listed('object', taking('object', { $id: 'urn:same' })),
      listed('draft7', {
        inputSchema: {
          $schema: 'http://json-schema.org/draft-07/schema#',
          type: 'object',
          properties: { a: { items: [{ type: 'number' }] } },
        },
      }),
      {
        name: 'sloppy',
        description: null,
        annotations: { readOnlyHint: true, destructiveHint: null },
        inputSchema: { properties: null, required: null },
      },
      { name: 'bare' },
    ]);
    expect(names()).toEqual(['far__bare', 'far__draft7', 'far__number', 'far__object', 'far__sloppy']);
    expect(log.lines.filter((line) => line.includes('left out'))).toEqual(
      ['"broken"', '"outside"', 'it has no name', '"number"'].map((text) => expect.stringContaining(text)),
    );
    expect(registry.get('far__sloppy').annotations).toEqual({ readOnlyHint: true });
    for (const [name, good, bad] of [
      ['number', 1, {}],
      ['object', {}, 1],
      ['draft7', [1], [{}]],
    ]) {
      expect(textOf(await registry.call(`far__${name}`, { a: good }))).toBe(name);
      expect((await failureOf(registry.call(`far__${name}`, { a: bad }))).code).toBe('INVALID_ARGUMENTS');
    }
  });

  it('leaves out a null that the schema does not take', async () => {
    const { registry, remote } = await start([listed('t', taking('number'))]);
    await registry.call('far__t', { a: null, b: null });
    expect(remote.received.at(-1).params.arguments).toEqual({ b: null });
  });

  it('gives every tool a distinct name that model APIs accept', async () => {
    const originals = ['search', 'a.b', 'a_b', 'a b', `${'x'.repeat(70)}1`, `${'x'.repeat(70)}2`];
    const { remote, registry, connections, names } = await start(originals.map((name) => listed(name)));
    await connections.add('near', { url: remote.url, include: ['search'] });
    for (const name of names()) expect(name).toMatch(/^[\w-]{1,64}$/);
    const reached = await Promise.all(names().map(async (name) => textOf(await registry.call(name))));
    expect(reached.sort()).toEqual([...originals, 'search'].sort());
  });

  it('has no excluded tool, now or later, and nothing is sent for one', async () => {
    const { remote, registry, connections, names } = await start(
      [listed('read_a'), listed('read_secret'), listed('write')],
      { include: ['read*'], exclude: ['*secret*'], prefix: 'fs' },
    );
    remote.tools.push(listed('read/.secret/b'), listed('read_b'));
    await connections.refresh('far');
    expect(names()).toEqual(['fs__read_a', 'fs__read_b']);
    for (const name of ['fs__read_secret', 'fs__write'])
      expect((await failureOf(registry.call(name))).code).toBe('TOOL_NOT_FOUND');
    expect(remote.count('tools/call')).toBe(0);
  });
});

describe("a remote's result", () => {
  const text = (value) => ({ type: 'text', text: value });
  const outputSchema = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
  const callWith = async (answer, more) =>
    (await start([listed('t', more)], { handlers: { 'tools/call': () => answer } })).registry.call('far__t');

  it.each([
    [
      { content: [{ ...text('a'), annotations: null }], structuredContent: null, isError: null },
      {},
      { content: [text('a')] },
    ],
    [{ content: [{ type: 'video' }] }, {}, { content: [text('{"type":"video"}')] }],
    [{ structuredContent: { n: 1 } }, { outputSchema }, { content: [], structuredContent: { n: 1 } }],
    [
      { content: [text('{"n":1}')] },
      { outputSchema },
      { content: [text('{"n":1}')], structuredContent: { n: 1 } },
    ],
  ])('is accepted when it has one clear meaning (%#)', async (answer, more, expected) => {
    expect(await callWith(answer, more)).toEqual(expected);
  });

  it.each([
    [
      { content: [text('No')], isError: true },
      { code: 'MCP_TOOL_ERROR', message: 'No', content: [text('No')] },
    ],
    [{ content: [], structuredContent: { n: 'x' } }, { code: 'INVALID_OUTPUT' }],
    [
      { error: { code: -32602, message: 'Bad date' } },
      { code: 'INVALID_ARGUMENTS', message: expect.stringContaining('Bad date') },
    ],
    [
      { error: { code: -32603, message: 'No such table' } },
      { code: 'TOOL_FAILED', message: expect.stringContaining('No such table') },
    ],
  ])('is an error otherwise (%#)', async (answer, expected) => {
    expect(await failureOf(callWith(answer, { outputSchema }))).toMatchObject(expected);
  });
});
