import { createRequire } from 'node:module';
import { UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import {
  defineTool,
  EnableTool,
  McpNotifier,
  Prompt,
  Resource,
  ResourceTemplate,
  ToolCtx,
} from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, ERAS, textOf } from '../support/clients.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { as, perUserEntry, SignInGuard, tokenOf } from '../support/user-upstream.js';
import { deferred, failureOf, never, until } from '../support/waiting.js';

const EVERYTHING = {
  command: process.execPath,
  args: [createRequire(import.meta.url).resolve('@modelcontextprotocol/server-everything/dist/index.js')],
  connectTimeoutMs: 20_000,
};
const DOCUMENT = 'demo://resource/static/document/architecture.md';
const TEMPLATE = 'demo://resource/dynamic/text/{resourceId}';

const urisOf = async (client) => (await client.listResources()).resources.map(({ uri }) => uri);
const promptsOf = async (client) => (await client.listPrompts()).prompts.map(({ name }) => name);
const read = async (client, uri) => (await client.readResource({ uri })).contents[0].text;

/** A real server whose content says who it is, and whose token it was read with. */
function library(name, options) {
  @EnableTool()
  class Library {
    @Resource({ uri: 'docs://readme' })
    readme(@ToolCtx() { request }) {
      return [name, tokenOf(request)].filter(Boolean).join(' for ');
    }
    @Resource({ uri: 'ui://chart', mimeType: 'text/html' })
    chart() {
      return `<p>${name}</p>`;
    }
    @ResourceTemplate({ uriTemplate: 'vault://{box}' })
    async vault(@ToolCtx() context) {
      return (await context.elicit('Word?', z.object({ word: z.string() }))).content.word;
    }
    @Prompt({ description: 'Greets' })
    greet() {
      return `Hello from ${name}`;
    }
  }
  return serve({ providers: [Library], server: { instructions: `Ask ${name}.` }, ...options });
}

/** A server that declares resources and prompts, and answers as the test says. */
const scriptedContent = (handlers) =>
  scriptedRemote({
    initialize: () => ({
      protocolVersion: '2025-11-25',
      capabilities: { tools: {}, resources: {}, prompts: {} },
      serverInfo: { name: 'scripted', version: '1' },
    }),
    ...handlers,
  });

it("gives a service a real server's instructions, resources and prompts", async () => {
  const { connections } = await boot({ mcpServers: { all: EVERYTHING } });
  const server = connections.get('all');
  expect(await server.instructions()).toContain('Everything Server');
  expect(await server.listResources()).toContainEqual(expect.objectContaining({ uri: DOCUMENT }));
  expect((await server.listResourceTemplates()).map((one) => one.uriTemplate)).toContain(TEMPLATE);
  expect((await server.readResource(DOCUMENT)).contents).toMatchObject([
    { uri: DOCUMENT, mimeType: 'text/markdown', text: expect.stringContaining('Architecture') },
  ]);
  const [{ blob }] = (await server.readResource('demo://resource/dynamic/blob/7')).contents;
  expect(atob(blob)).toContain('Resource 7');
  expect((await server.listPrompts()).map(({ name }) => name)).toContain('args-prompt');
  expect((await server.getPrompt('args-prompt', { city: 'Oslo' })).messages).toEqual([
    { role: 'user', content: { type: 'text', text: "What's weather in Oslo?" } },
  ]);
  expect(await failureOf(server.readResource('demo://none'))).toMatchObject({
    code: 'INVALID_ARGUMENTS',
    message: expect.stringContaining('demo://none'),
  });
  expect((await failureOf(server.getPrompt('args-prompt'))).code).toBe('INVALID_ARGUMENTS');
  expect((await failureOf(server.readResource(7))).code).toBe('INVALID_ARGUMENTS');
  expect(() => connections.get('al')).toThrow('"al"');
});

describe.each(CLIENTS)('a gateway (%s client)', (kind) => {
  it("serves a real server's content, and the links in its results resolve", async () => {
    const { url, registry } = await serve({
      server: { instructions: 'Be brief.' },
      mcpServers: { all: { ...EVERYTHING, expose: 'all' } },
    });
    const client = await connect(kind, url);
    expect(client.getInstructions()).toMatch(/^Be brief\.[^]*"all"[^]*Everything Server/);
    expect(await urisOf(client)).toContain(`remote://all/${DOCUMENT}`);
    expect(await read(client, `remote://all/${DOCUMENT}`)).toContain('Architecture');

    const [, , link] = (await client.call('all__get-resource-links', { count: 2 })).content;
    expect((await client.readResource({ uri: link.uri })).contents).toMatchObject([
      { uri: 'remote://all/demo://resource/dynamic/text/2', text: expect.stringContaining('Resource 2') },
    ]);
    const inProcess = await registry.call('all__get-resource-links', { count: 2 });
    expect(inProcess.content[2].uri).toBe('demo://resource/dynamic/text/2');

    const { resourceTemplates } = await client.listResourceTemplates();
    const ref = { type: 'ref/resource', uri: `remote://all/${TEMPLATE}` };
    expect(resourceTemplates.map(({ uriTemplate }) => uriTemplate)).toContain(ref.uri);
    const complete = async (ref, name, value) =>
      (await client.complete({ ref, argument: { name, value } })).completion.values;
    expect(await complete(ref, 'resourceId', '3')).toEqual(['3']);
    expect(
      await complete({ type: 'ref/prompt', name: 'all__completable-prompt' }, 'department', 'S'),
    ).toEqual(['Sales', 'Support']);

    expect(await promptsOf(client)).toContain('all__resource-prompt');
    const { messages } = await client.getPrompt({
      name: 'all__resource-prompt',
      arguments: { resourceType: 'Text', resourceId: '5' },
    });
    expect(await read(client, messages[1].content.resource.uri)).toContain('Resource 5');
    await expect(read(client, 'remote://all/demo://none')).rejects.toThrow('not found');
    await expect(read(client, DOCUMENT)).rejects.toThrow('not found');
  });

  it('keeps two servers with the same URIs and prompts apart', async () => {
    const [a, b] = [await library('a'), await library('b')];
    const { url } = await serve({
      mcpServers: { a: { url: a.url, expose: 'all' }, 'a/b': { url: b.url, expose: 'all', prefix: 'b' } },
    });
    const client = await connect(kind, url);
    const uris = await urisOf(client);
    expect(uris).toEqual([
      'remote://a/docs://readme',
      'ui://a/ui://chart',
      'remote://a%2Fb/docs://readme',
      'ui://a%2Fb/ui://chart',
    ]);
    expect(await Promise.all(uris.map((uri) => read(client, uri)))).toEqual([
      'a',
      '<p>a</p>',
      'b',
      '<p>b</p>',
    ]);
    expect(await promptsOf(client)).toEqual(['a__greet', 'b__greet']);
    expect((await client.getPrompt({ name: 'b__greet' })).messages[0].content.text).toBe('Hello from b');
  });

  it.each([true, false])('serves nothing but tools with expose: %p', async (expose) => {
    const [far, open] = [await library('far'), await library('open')];
    const { url, connections } = await serve({ mcpServers: { far: { url: far.url, expose } } });
    const before = await connect(kind, url);
    expect(Object.keys(before.getServerCapabilities()).sort()).toEqual(['logging', 'tools']);
    expect(before.getInstructions()).toBeUndefined();

    await connections.add('open', { url: open.url, expose: 'all' });
    const client = await connect(kind, url);
    expect(await promptsOf(client)).toEqual(['open__greet']);
    await expect(read(client, 'remote://far/docs://readme')).rejects.toThrow('not found');
    await expect(client.getPrompt({ name: 'far__greet' })).rejects.toThrow('There is no prompt');
  });

  it("passes a resource's question on", async () => {
    const { url } = await serve({ mcpServers: { far: { url: (await library('far')).url, expose: 'all' } } });
    const onElicit = () => ({ action: 'accept', content: { word: 'sesame' } });
    expect(await read(await connect(kind, url, { onElicit }), 'remote://far/vault://1')).toBe('sesame');
  });

  it("reads with each user's own connection, and tells only that user of a change", async () => {
    const far = await library('far');
    const anns = await library('anns');
    const gateway = await serve({
      providers: [{ provide: APP_GUARD, useClass: SignInGuard }],
      mcpServers: {
        far: perUserEntry(far.url, { expose: 'all' }),
        anns: perUserEntry(anns.url, {
          expose: 'all',
          perUser: { key: ({ request }) => (request.user.id === 'ann' ? 'ann' : undefined) },
        }),
      },
    });
    const clients = ['ann', 'bob'].map((user) =>
      connect(kind, gateway.url, { headers: { authorization: `Bearer ${user}` } }),
    );
    const [ann, bob] = await Promise.all(clients);
    expect(await read(ann, 'remote://far/docs://readme')).toBe('far for ann');
    expect(await read(bob, 'remote://far/docs://readme')).toBe('far for bob');
    expect([await promptsOf(ann), await promptsOf(bob)]).toEqual([
      ['anns__greet', 'far__greet'],
      ['far__greet'],
    ]);
    await expect(read(bob, 'remote://anns/docs://readme')).rejects.toThrow();
    const { contents } = await gateway.connections.get('far', as('bob')).readResource('docs://readme');
    expect(contents[0].text).toBe('far for bob');
    expect((await failureOf(gateway.connections.get('far').listPrompts())).code).toBe('FORBIDDEN');

    const heard = (client, list) =>
      client.notices.some(({ method }) => method.includes(`${list}/list_changed`));
    const lists = { resourcesListChanged: true, promptsListChanged: true };
    for (const client of [ann, bob]) await (kind === 'modern' ? client.listen(lists) : until(client.streams));
    await until(() => (anns.app.get(McpNotifier).resourcesChanged(), heard(ann, 'resources')));
    // A notice for all comes after any that was sent to Bob by mistake.
    gateway.app.get(McpNotifier).promptsChanged();
    await until(() => heard(bob, 'prompts'));
    expect(heard(bob, 'resources')).toBe(false);
  });
});

it("gives a tool's page a URI that can be read through the gateway", async () => {
  const _meta = { ui: { resourceUri: 'ui://chart' }, 'openai/outputTemplate': 'ui://chart' };
  const content = ['https://example.com/a', 'file:///a'].map((uri) => ({
    type: 'resource_link',
    uri,
    name: 'a',
  }));
  const far = await scriptedContent({
    'tools/call': () => ({ content }),
    'resources/read': ({ uri }) => ({ contents: [{ uri, text: `page ${uri}` }] }),
  });
  far.tools = [listed('chart', { _meta })];
  const { url } = await serve({ mcpServers: { far: { url: far.url, expose: 'all' } } });
  const client = await connect('modern', url);
  const [tool] = (await client.listTools()).tools;
  expect(tool._meta['openai/outputTemplate']).toBe('ui://far/ui://chart');
  expect(await read(client, tool._meta.ui.resourceUri)).toBe('page ui://chart');
  expect((await client.call('far__chart')).content.map(({ uri }) => uri)).toEqual([
    'https://example.com/a',
    'remote://far/file:///a',
  ]);
});

it("gives a prompt's name to the app first, and then to the server whose name sorts first", async () => {
  const entryOf = async (name) => ({ url: (await library(name)).url, expose: 'all', prefix: '' });
  const mcpServers = { b: await entryOf('b'), a: await entryOf('a') };
  for (const [gateway, winner] of [
    [await serve({ mcpServers }), 'a'],
    [await library('near', { mcpServers }), 'near'],
  ]) {
    const client = await connect('modern', gateway.url);
    expect(await promptsOf(client)).toEqual(['greet']);
    expect((await client.getPrompt({ name: 'greet' })).messages[0].content.text).toBe(`Hello from ${winner}`);
  }
});

describe('a caller who may not use a server', () => {
  const isSales = (request) => request?.headers?.role === 'sales';
  const salesOnly = [UseGuards({ canActivate: (context) => isSales(context.switchToHttp().getRequest()) })];

  it.each([
    ['decorators', { decorators: salesOnly }, {}],
    ["the decorators of '*'", { tools: { '*': { decorators: salesOnly } } }, {}],
    ['visible', {}, { visible: ({ source }, { request }) => source !== 'far' || isSales(request) }],
  ])('gets nothing of it: %s', async (_rule, entry, server) => {
    const far = await library('far');
    const { url } = await serve({ server, mcpServers: { far: { url: far.url, expose: 'all', ...entry } } });
    const [sales, other] = await Promise.all(
      ['sales', 'other'].map((role) => connect('modern', url, { headers: { role } })),
    );
    expect(await read(sales, 'remote://far/docs://readme')).toBe('far');
    expect([sales.getInstructions(), other.getInstructions()]).toEqual([
      expect.stringContaining('Ask far.'),
      undefined,
    ]);
    const { resourceTemplates } = await other.listResourceTemplates();
    expect([await urisOf(other), resourceTemplates, await promptsOf(other)]).toEqual([[], [], []]);
    await expect(read(other, 'remote://far/docs://readme')).rejects.toThrow(/not found|Forbidden/);
    await expect(other.getPrompt({ name: 'far__greet' })).rejects.toThrow(/no prompt|Forbidden/);
  });

  it('gets nothing of it at an endpoint for other tags', async () => {
    const [far, open] = [await library('far'), await library('open')];
    const { origin } = await serve({
      endpoints: [{ path: 'public', tags: ['public'] }],
      mcpServers: {
        far: { url: far.url, expose: 'all' },
        open: { url: open.url, expose: 'all', tags: ['public'] },
      },
    });
    const client = await connect('modern', `${origin}/public`);
    expect(await promptsOf(client)).toEqual(['open__greet']);
    await expect(read(client, 'remote://far/docs://readme')).rejects.toThrow('not found');
  });

  it('is refused in the process too, and nothing is sent', async () => {
    const far = await scriptedContent({ 'resources/list': () => ({ resources: [] }) });
    const { connections } = await boot({
      mcpServers: { far: { url: far.url, scopes: ['docs'], decorators: salesOnly } },
    });
    const listAs = (role, scopes) =>
      connections
        .get('far', { request: { headers: { role } }, auth: { token: 't', clientId: 'c', scopes } })
        .listResources();
    expect((await failureOf(listAs('sales', []))).code).toBe('FORBIDDEN');
    expect((await failureOf(listAs('other', ['docs']))).code).toBe('FORBIDDEN');
    expect(far.count('resources/list')).toBe(0);
    expect(await listAs('sales', ['docs'])).toEqual([]);
  });
});

describe('a server at fault', () => {
  async function start(handlers, entry) {
    const far = await scriptedContent(handlers);
    const { connections } = await boot({ mcpServers: { far: { url: far.url, ...entry } } });
    return { far, server: connections.get('far') };
  }

  it('has empty lists if it offers none, and is not asked', async () => {
    const far = await scriptedRemote();
    const server = (await boot({ mcpServers: { far: { url: far.url } } })).connections.get('far');
    expect([await server.listResources(), await server.listPrompts()]).toEqual([[], []]);
    expect((await failureOf(server.readResource('a://b'))).message).toContain('that server has none');
    expect(far.count('resources/list')).toBe(0);
  });

  it('has all pages read, and loses only its broken entries', async () => {
    const { server } = await start({
      'resources/list': ({ cursor }) =>
        cursor
          ? { resources: [{ uri: 'a://2', name: '2', description: null }] }
          : { resources: [null, { name: 'no uri' }, { uri: 'a://1', name: '1' }], nextCursor: 'next' },
      'resources/templates/list': () => ({ error: { code: -32601, message: 'Method not found' } }),
      'prompts/list': () => ({ prompts: [], nextCursor: 'again' }),
    });
    expect(await server.listResources()).toEqual([1, 2].map((n) => ({ uri: `a://${n}`, name: `${n}` })));
    expect(await server.listResourceTemplates()).toEqual([]);
    expect(await failureOf(server.listPrompts())).toMatchObject({ name: 'ToolError' });
  });

  it.each([
    [{ contents: [{ uri: 'a://b', text: 'x'.repeat(5000) }] }, 'RESULT_TOO_LARGE'],
    [{ contents: [{ uri: 'a://b' }] }, 'INVALID_OUTPUT'],
    [{ contents: 'text' }, 'INVALID_OUTPUT'],
  ])('fails a read with a clear code (%#)', async (answer, code) => {
    const { server } = await start({ 'resources/read': () => answer }, { maxResultBytes: 1000 });
    expect((await failureOf(server.readResource('a://b'))).code).toBe(code);
  });

  it("counts reads against the entry's maxConcurrent and timeoutMs", async () => {
    const arrived = deferred();
    const { server } = await start(
      { 'resources/read': () => (arrived.resolve(), never()) },
      { maxConcurrent: 1, timeoutMs: 500 },
    );
    const first = failureOf(server.readResource('a://1'));
    await arrived.promise;
    expect((await failureOf(server.readResource('a://2'))).code).toBe('UNAVAILABLE');
    expect((await first).code).toBe('TIMEOUT');
  });

  it("costs a gateway's list only its own entries", async () => {
    const [good, gone] = [await library('good'), await library('gone', { limits: { shutdownMs: 0 } })];
    const slow = await scriptedContent({ 'prompts/list': never });
    const { url, log } = await serve({
      mcpServers: {
        good: { url: good.url, expose: 'all' },
        gone: { url: gone.url, expose: 'all', connectTimeoutMs: 1000 },
        slow: { url: slow.url, expose: 'all', connectTimeoutMs: 1000 },
      },
    });
    await gone.close();
    expect(await promptsOf(await connect('modern', url))).toEqual(['good__greet']);
    expect(log.text()).toContain('MCP server "slow": A list is served without it.');
  });
});

describe.each(ERAS)('in the %s era', (protocol) => {
  it("a gateway passes a server's notices on", async () => {
    const far = await library('far');
    const { url } = await serve({ mcpServers: { far: { url: far.url, protocol, expose: 'all' } } });
    const client = await connect('modern', url);
    await client.listen({ promptsListChanged: true });
    await until(() => (far.app.get(McpNotifier).promptsChanged(), client.notices.length > 0));
    expect(client.notices[0].method).toBe('notifications/prompts/list_changed');
  });

  it('a gateway that leads back to itself stops after one round', async () => {
    const app = await library('near', { tools: [defineTool({ name: 't', execute: () => 't' })] });
    await app.connections.add('loop', { url: app.url, protocol, expose: 'all', prefix: '' });
    const client = await connect('modern', app.url);
    const own = ['docs://readme', 'ui://chart'];
    expect(await urisOf(client)).toEqual([...own, 'remote://loop/docs://readme', 'ui://loop/ui://chart']);
    await expect(client.getPrompt({ name: 'none' })).rejects.toThrow();
    expect(textOf(await client.call('t'))).toBe('t');
  });
});
