import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { APP_GUARD } from '@nestjs/core';
import fc from 'fast-check';
import { defineTool } from 'nestjs-mcp-tools';
import { attachTools } from 'nestjs-mcp-tools/sdk';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { expectMeaning, outcomes, settle } from '../support/outcomes.js';
import { listed } from '../support/remotes.js';
import { aborted, deferred, failureOf, never, until } from '../support/waiting.js';

const info = { name: 'theirs', version: '1' };
const own = () => ({ content: [{ type: 'text', text: 'own' }] });

function newMcpServer() {
  const server = new McpServer(info);
  server.registerTool('own', {}, own);
  return server;
}

function newLowLevelServer(list = () => ({ tools: [listed('own')] })) {
  const server = new Server(info, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, list);
  server.setRequestHandler(CallToolRequestSchema, own);
  return server;
}

async function attach(options, server) {
  const { registry } = await boot(options);
  const detach = attachTools(server, registry);
  const [near, far] = InMemoryTransport.createLinkedPair();
  await server.connect(far);
  return { registry, detach, client: await connect('v1', near, { onElicit: () => ({ action: 'accept' }) }) };
}

describe.each([
  ['an McpServer', McpServer, newMcpServer],
  ['a low-level Server', Server, newLowLevelServer],
])('attachTools on %s', (_kind, Type, newServer) => {
  const start = (options, server = newServer()) => attach(options, server);
  const double = defineTool({
    name: 'double',
    inputSchema: z.object({ n: z.number().min(1) }),
    outputSchema: z.array(z.number()),
    execute: ({ n }) => [2 * n],
  });

  it("serves our tools beside the server's own, with their schemas", async () => {
    const { client } = await start({
      tools: [double, defineTool({ name: 'inner', expose: false, execute: never })],
    });
    expect((await client.listTools()).tools).toMatchObject([
      { name: 'own' },
      { name: 'double', inputSchema: double.inputSchema },
    ]);
    expect((await client.call('double', { n: 2 })).structuredContent).toEqual({ result: [4] });
    expect(textOf(await client.call('double', { n: 0 }))).toContain('n: Too small');
    expect(textOf(await client.call('own'))).toBe('own');
  });

  it('follows changes until the undo, also on a server that had no tool', async () => {
    const { client, registry, detach } = await start({}, new Type(info));
    registry.register(double);
    await until(() => client.notices.length);
    expect(await client.names()).toEqual(['double']);
    detach();
    expect(await client.names()).toEqual([]);
    expect(await client.call('double').then(textOf, String)).toMatch(/-32602.* not found/);
  });

  it('passes on questions, progress and cancellation', async () => {
    const started = deferred();
    const execute = async (_input, context) =>
      (await context.confirm('Sure?')) && (started.resolve(context), context.progress(1), never());
    const { client } = await start({ tools: [defineTool({ name: 't', execute })] });
    const controller = new AbortController();
    await failureOf(
      client.call('t', {}, { signal: controller.signal, onprogress: () => controller.abort() }),
    );
    expect((await aborted((await started.promise).signal)).code).toBe('ABORTED');
  });

  it("keeps an exposed remote tool behind the app's guards", async () => {
    const { client } = await start({
      providers: [{ provide: APP_GUARD, useValue: { canActivate: () => false } }],
      mcpServers: { far: { ...fakeMcpServer([double]), expose: true } },
    });
    expect(textOf(await client.call('far__double', { n: 1 }))).toContain('refused by a guard');
  });

  it('keeps the meaning of any result or error', async () => {
    const { client } = await start({
      tools: [defineTool({ name: 't', inputSchema: { type: 'object' }, execute: settle })],
    });
    await fc.assert(
      fc.asyncProperty(outcomes, async (outcome) => expectMeaning(await client.call('t', outcome), outcome)),
    );
  });
});

describe("a name of the server's own", () => {
  const tools = ['own', 'ours'].map((name) => defineTool({ name, execute: () => 'ours' }));

  it('is refused on an McpServer', () => {
    expect(() => attachTools(newMcpServer(), { getToolCallbacks: () => tools })).toThrow(
      /"own" cannot be added/,
    );
  });

  it('stays with a low-level Server, on whichever page it is', async () => {
    const list = ({ params }) =>
      params?.cursor ? { tools: [listed('last')] } : { tools: [listed('own')], nextCursor: 'next' };
    const { client } = await attach({ tools }, newLowLevelServer(list));
    expect(await client.names()).toEqual(['own']);
    expect((await client.listTools({ cursor: 'next' })).tools).toMatchObject([
      { name: 'last' },
      { name: 'ours' },
    ]);
    expect([textOf(await client.call('own')), textOf(await client.call('ours'))]).toEqual(['own', 'ours']);
  });
});
