import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { InMemoryTransport, Server } from '@modelcontextprotocol/server';
import {
  defineTool,
  EnableTool,
  McpNotifier,
  Prompt,
  Resource,
  Tool,
  ToolCtx,
  ToolError,
} from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, post, requestOf, textOf } from '../support/clients.js';
import { hello, overLines, rpc } from '../support/lines.js';
import { ACCEPT } from '../support/questions.js';
import { aborted, failureOf, until } from '../support/waiting.js';

const AUDIO = { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' };
const LINK = { type: 'resource_link', uri: 'doc://a', name: 'a' };
const tool = (name, execute, options) => defineTool({ name, execute, ...options });
const call = (id, name, args) => rpc(id, 'tools/call', { name, arguments: args });

@EnableTool()
class Content {
  @Prompt({ title: 'Blocks' })
  blocks() {
    return [AUDIO, LINK].map((content) => ({ role: 'user', content }));
  }

  @Prompt()
  async asking(@ToolCtx() { confirm }) {
    return String(await confirm('Sure?'));
  }

  @Resource({ uri: 'doc://a', title: 'A' })
  a() {
    return 'text';
  }
}

const tools = [
  tool('sum', () => ({ sum: 1 }), {
    title: 'Sum',
    annotations: { readOnlyHint: true },
    outputSchema: z.object({ sum: z.number() }),
  }),
  tool('blocks', () => ({ content: [AUDIO, LINK] })),
  tool('fails', () => Promise.reject(new ToolError('No', { content: [AUDIO, LINK] }))),
  tool('data', () => ({ content: [{ type: 'text', text: 'One' }], structuredContent: { a: 1 } })),
  tool('word', () => 'hi', { outputSchema: z.string() }),
  tool('form', (schema, { elicit }) => elicit('Choose', schema), { inputSchema: { type: 'object' } }),
  tool('confirmed', () => 'ran', { confirm: true }),
  tool('copes', (_input, { confirm }) => confirm('Sure?').catch(() => 'not asked')),
  tool('waits', (_input, { signal }) => aborted(signal)),
  tool('large', () => 'x'.repeat(100_000)),
];

describe.each(['a session', 'a header', 'stdio'])('an older revision, named by %s', (via) => {
  async function start(revision) {
    const { url, moduleRef } = await (via === 'stdio' ? boot : serve)({ tools, providers: [Content] });
    if (via === 'stdio') {
      const lines = overLines(moduleRef);
      await lines.ask(hello(revision));
      return async (body) => (await lines.ask(body)).result;
    }
    const id = (await post(url, { body: hello(revision) })).headers.get('mcp-session-id');
    const headers = via === 'a header' ? { 'mcp-protocol-version': revision } : { 'mcp-session-id': id };
    return async (body) => (await post(url, { body, headers })).message.result;
  }
  const linkText = { type: 'text', text: '{"uri":"doc://a","name":"a"}' };
  const audioFile = {
    type: 'resource',
    resource: { uri: 'audio://content', mimeType: 'audio/wav', blob: 'AAAA' },
  };

  it.each([
    ['2024-11-05', [audioFile, linkText], {}],
    ['2025-03-26', [AUDIO, linkText], { annotations: { readOnlyHint: true, title: 'Sum' } }],
    [
      '2025-06-18',
      [AUDIO, LINK],
      { annotations: { readOnlyHint: true }, title: 'Sum', outputSchema: expect.anything() },
    ],
  ])('gets only the shapes of %s', async (revision, blocks, listed) => {
    const ask = await start(revision);
    const isNew = revision === '2025-06-18';
    expect((await ask(rpc(1, 'tools/list'))).tools.find(({ name }) => name === 'sum')).toEqual({
      name: 'sum',
      inputSchema: expect.anything(),
      ...listed,
    });
    for (const name of ['blocks', 'fails']) expect((await ask(call(1, name))).content).toEqual(blocks);
    expect(
      (await ask(rpc(1, 'prompts/get', { name: 'blocks' }))).messages.map(({ content }) => content),
    ).toEqual(blocks);
    expect(await ask(call(1, 'sum'))).toEqual({
      content: [{ type: 'text', text: '{"sum":1}' }],
      ...(isNew && { structuredContent: { sum: 1 } }),
    });
    expect(textOf(await ask(call(1, 'data')))).toBe(isNew ? 'One' : 'One\n{"a":1}');
    expect(textOf(await ask(call(1, 'word')))).toBe('hi');
    expect('title' in (await ask(rpc(1, 'resources/list'))).resources[0]).toBe(isNew);
    expect((await ask(rpc(1, 'prompts/list'))).prompts.some(({ title }) => title)).toBe(isNew);
  });
});

it('puts a form to a 2025-06-18 client in its own terms, or says that it cannot', async () => {
  const lines = overLines((await boot({ tools })).moduleRef);
  await lines.ask(hello('2025-06-18', { elicitation: {} }));
  const properties = {
    size: { type: 'string', oneOf: [{ const: 's', title: 'Small' }], default: 's' },
    extras: { type: 'array', items: { type: 'string', enum: ['a'] } },
  };
  const { id, params } = await lines.ask(call(1, 'form', { type: 'object', properties }));
  expect(params).toEqual({
    message: 'Choose',
    requestedSchema: {
      type: 'object',
      properties: { size: { type: 'string', enum: ['s'], enumNames: ['Small'] } },
    },
  });
  const { result } = await lines.ask({ jsonrpc: '2.0', id, result: { ...ACCEPT, content: { size: 's' } } });
  expect(result.structuredContent.content).toEqual({ size: 's' });
  const refused = await lines.ask(call(2, 'form', { type: 'object', properties, required: ['extras'] }));
  expect(textOf(refused.result)).toContain('which protocol 2025-06-18 cannot do');
});

it.each([
  ['2024-11-05', undefined],
  ['2025-03-26', 'Half'],
])('words progress for %s', async (revision, message) => {
  const { url } = await serve({ tools: [tool('works', (_input, { progress }) => progress(1, 2, 'Half'))] });
  const body = rpc(1, 'tools/call', { name: 'works', _meta: { progressToken: 'p' } });
  const { messages } = await post(url, { body, headers: { 'mcp-protocol-version': revision } });
  expect(messages[0].params).toEqual({ progressToken: 'p', progress: 1, total: 2, message });
});

describe('a 2026 client that cannot be asked', () => {
  const error = { code: -32021, data: { requiredCapabilities: { elicitation: { form: {} } } } };

  it.each([false, true])(
    'gets -32021 and status 400, unless the tool copes (through the SDK: %s)',
    async (viaSdk) => {
      const { url } = await serve({ tools, providers: [Content], viaSdk });
      for (const capabilities of [{}, { elicitation: { url: {} } }]) {
        const ask = (method, name) => post(url, requestOf('modern', method, { name }, { capabilities }));
        expect(await ask('tools/call', 'confirmed')).toMatchObject({ status: 400, message: { error } });
        expect(await ask('prompts/get', 'asking')).toMatchObject({ status: 400, message: { error } });
        expect(textOf((await ask('tools/call', 'copes')).message.result)).toBe('not asked');
      }
    },
  );

  it('gets -32021 over stdio', async () => {
    const lines = overLines((await boot({ tools })).moduleRef);
    expect(await lines.ask(requestOf('modern', 'tools/call', { name: 'confirmed' }).body)).toMatchObject({
      error,
    });
  });
});

describe('a batch over stdio', () => {
  async function start(options) {
    const lines = overLines((await boot({ tools, ...options })).moduleRef);
    await lines.ask(hello('2025-03-26'));
    return lines;
  }
  const initialized = rpc(undefined, 'notifications/initialized');
  const outcomes = (responses) => responses.map(({ id, error }) => `${id} ${error?.code ?? 'ok'}`).sort();

  it('gets one array, with an error for each bad message and nothing for notifications', async () => {
    const lines = await start();
    lines.send([initialized]);
    const responses = await lines.ask([
      call(1, 'sum'),
      initialized,
      7,
      rpc('b', 'ping', null),
      rpc(3, 'nope'),
    ]);
    expect(outcomes(responses)).toEqual(['1 ok', '3 -32601', 'b ok', 'null -32600']);
    await lines.transport.finish();
    expect(lines.host.pendingBytes.used).toBe(0);
  });

  it('does not wait for a request that is cancelled, whose id cannot be used meanwhile', async () => {
    const lines = await start();
    lines.send([call(1, 'waits'), rpc(2, 'ping')]);
    expect(outcomes([await lines.ask(rpc(1, 'ping'))])).toEqual(['1 -32600']);
    expect(outcomes(await lines.ask(rpc(undefined, 'notifications/cancelled', { requestId: 1 })))).toEqual([
      '2 ok',
    ]);
  });

  it('is refused when it is empty, too long, repeats an id or holds initialize', async () => {
    const lines = await start();
    const ping = rpc(1, 'ping');
    for (const batch of [[], Array(101).fill(initialized), [ping, ping], [hello('2025-03-26'), ping]])
      expect(await lines.ask(batch)).toMatchObject({ id: null, error: { code: -32600 } });
  });

  it('holds no more of its results than the limit on memory allows', async () => {
    const lines = await start({ limits: { maxPendingBytes: 500_000 } });
    const responses = await lines.ask([1, 2, 3].map((id) => call(id, 'large')));
    expect(outcomes(responses)).toEqual(['1 ok', '2 ok', '3 -32603']);
  });
});

describe.each([1, 2])('a session with two streams on %i replicas', (count) => {
  async function open(url, headers) {
    const controller = new AbortController();
    afterTest(() => controller.abort());
    const response = await fetch(url, { headers, signal: controller.signal });
    const heard = [];
    createInterface(Readable.fromWeb(response.body))
      .on('line', (line) => line.startsWith('data: ') && heard.push(JSON.parse(line.slice(6)).method))
      .on('error', () => {});
    return { heard, close: () => controller.abort() };
  }

  it('hears each notice on one of them, and on the other once that has closed', async () => {
    const listeners = [];
    const bus = {
      publish: (text) => listeners.forEach((listener) => listener(text)),
      subscribe: (listener) => void listeners.push(listener),
    };
    const start = () => serve({ providers: [Content], server: { bus, stateSecret: 's'.repeat(32) } });
    const first = await start();
    const second = count === 1 ? first : await start();
    const id = (await post(first.url, { body: hello('2025-11-25') })).headers.get('mcp-session-id');
    const headers = { 'mcp-session-id': id };
    await post(first.url, { headers, body: rpc(1, 'resources/subscribe', { uri: 'doc://a' }) });
    const older = await open(first.url, headers);
    const openedAt = Date.now();
    await until(() => Date.now() > openedAt);
    const newer = await open(second.url, headers);

    const notifier = first.app.get(McpNotifier);
    notifier.toolsChanged();
    notifier.resourceUpdated('doc://a');
    await until(() => newer.heard.length === 2);
    newer.close();
    await until(() => (notifier.promptsChanged(), older.heard.length > 0));
    expect(newer.heard).toEqual(['notifications/tools/list_changed', 'notifications/resources/updated']);
    expect(older.heard[0]).toBe('notifications/prompts/list_changed');
  });
});

describe('x-mcp-header', () => {
  const marked = (name, type = 'string') => ({ type, 'x-mcp-header': name });
  const schemaOf = (properties) => ({ type: 'object', properties });

  it.each([
    [{ a: marked('') }, 'not a header name'],
    [{ a: marked('A\r\nB') }, 'not a header name'],
    [{ a: marked(true) }, 'must be a string'],
    [{ a: marked('A', 'number') }, 'string, integer or boolean'],
    [{ a: marked('A'), b: schemaOf({ c: marked('a') }) }, 'used twice'],
    [{ a: { type: 'array', items: marked('A') } }, 'not inside an array'],
    [{ a: { anyOf: [marked('A')] } }, 'not inside an array'],
  ])('is refused in %j', (properties, problem) => {
    expect(() => tool('bad', () => '', { inputSchema: schemaOf(properties) })).toThrow(problem);
  });

  it('stops the boot for a method, and for a callback written by hand', async () => {
    const inputSchema = schemaOf({ a: marked('A B') });
    @EnableTool()
    class Marked {
      @Tool({ inputSchema })
      find() {}
    }
    expect((await failureOf(boot({ providers: [Marked] }))).message).toMatch(
      /Marked\.find.*x-mcp-header "A B"/,
    );
    const byHand = { ...tools[0], inputSchema, execute: async () => ({ content: [] }) };
    expect((await failureOf(boot({ tools: [byHand] }))).message).toMatch(/"sum".*x-mcp-header "A B"/);
  });

  it("is left out of a remote tool's listing where it is invalid, so that clients keep the tool", async () => {
    const inputSchema = schemaOf({ a: marked('A', 'number') });
    const remote = new Server({ name: 'remote', version: '1' }, { capabilities: { tools: {} } });
    remote.setRequestHandler('tools/list', () => ({ tools: [{ name: 'odd', inputSchema }] }));
    remote.setRequestHandler('tools/call', () => ({ content: [{ type: 'text', text: 'ran' }] }));
    const [near, far] = InMemoryTransport.createLinkedPair();
    await remote.connect(far);
    const { url } = await serve({ mcpServers: { remote: { transport: () => near, expose: true } } });
    const client = await connect('modern', url);
    const [listed] = (await client.listTools()).tools;
    expect(listed.inputSchema.properties).toEqual({ a: { type: 'number' } });
    expect(textOf(await client.call(listed.name, { a: 1.5 }))).toBe('ran');
  });
});
