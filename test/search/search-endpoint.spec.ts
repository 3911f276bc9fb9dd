import { Injectable, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { z } from 'zod';
import { defineTool, EnableTool, JwksVerifier, Tool } from 'nestjs-mcp-tools';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, ERAS, post, requestOf, textOf } from '../support/clients.js';
import { bearer, now, sign, startIssuer } from '../support/issuer.js';
import { ACCEPT } from '../support/questions.js';
import { taskClient } from '../support/tasks.js';
import { perUserEntry, SignInGuard, userUpstream } from '../support/user-upstream.js';
import { failureOf } from '../support/waiting.js';

const OWN = ['search_tools', 'call_read_only_tool', 'call_tool'];
const readOnly = { annotations: { readOnlyHint: true } };
const tool = (name, more) => defineTool({ name, description: 'For an order', execute: () => name, ...more });

@Injectable()
class Nobody {
  canActivate = () => false;
}

@EnableTool()
class Guarded {
  @Tool({ description: 'For an order' })
  @UseGuards(Nobody)
  guarded() {
    return 'ran';
  }
}

async function start(kind, { search = true, tools = [], client, ...options } = {}) {
  const ran = [];
  const app = await serve({
    endpoints: [{ search }],
    providers: [Guarded],
    tools: [
      tool('find', {
        ...readOnly,
        description: 'Looks a parcel up',
        inputSchema: z.object({ id: z.number().int() }),
        outputSchema: z.array(z.number()),
        execute: ({ id }) => [id],
      }),
      tool('refund', { confirm: 'Sure?', execute: () => ran.push('refund') }),
      tool('internal', { expose: false }),
      tool('hidden'),
      ...tools,
    ],
    middleware: [(call, next) => (ran.push(`middleware ${call.definition.name}`), next())],
    server: { visible: ({ name }) => name !== 'hidden' },
    ...options,
  });
  const events = [];
  app.registry.calls$.subscribe(({ name, source, via, outcome, arguments: args }) =>
    events.push({ name, source, via, outcome, args }),
  );
  return { ...app, ran, events, client: await connect(kind, app.url, client) };
}

const found = async (client, query, more) =>
  JSON.parse(textOf(await client.call('search_tools', { query, ...more }))).tools;
const namesFound = async (...args) => (await found(...args)).map(({ name }) => name).sort();

describe.each(CLIENTS)('an endpoint with search, for a %s client', (kind) => {
  it('lists three tools with true annotations, and those that are always listed', async () => {
    const { client } = await start(kind, { search: { always: ['fi*', 'hidden', 'internal'] } });
    const { tools } = await client.listTools();
    expect(tools.map(({ name, annotations }) => [name, annotations.readOnlyHint])).toEqual([
      ['search_tools', true],
      ['call_read_only_tool', true],
      ['call_tool', false],
      ['find', true],
    ]);
  });

  it('finds exactly what it would have listed, with no event and no middleware', async () => {
    const { client, events, ran } = await start(kind);
    expect(await namesFound(client, 'order', { limit: 20 })).toEqual(['guarded', 'refund']);
    expect(await found(client, 'parcel')).toEqual([
      {
        name: 'find',
        description: 'Looks a parcel up',
        inputSchema: { type: 'object', properties: { id: { type: 'integer' } }, required: ['id'] },
        callWith: 'call_read_only_tool',
      },
    ]);
    expect(await found(client, '')).toEqual([]);
    expect([events, ran]).toEqual([[], []]);
  });

  it.each([
    ['a result', 'find', { id: 1 }],
    ['invalid arguments', 'find', { id: 'one' }],
    ["a guard's refusal", 'guarded', {}],
    ['a confirmation that nobody can give', 'refund', {}],
  ])('gives the answer and the event of a plain call for %s', async (_name, name, args) => {
    const { client, events, ran } = await start(kind);
    const outcomeOf = async (calling) => [await calling.catch(String), events.splice(0), ran.splice(0)];
    const plain = await outcomeOf(client.call(name, args));
    expect(plain[1]).toHaveLength(1);
    expect(await outcomeOf(client.call('call_tool', { name, arguments: args }))).toEqual(plain);
  });

  it("asks the tool's own confirmation", async () => {
    const asked = [];
    const onElicit = ({ message }) => (asked.push(message), ACCEPT);
    const { client, ran, events } = await start(kind, { client: { onElicit } });
    await client.call('call_tool', { name: 'refund' });
    expect([asked, ran]).toEqual([['Sure?'], ['middleware refund', 'refund']]);
    expect(events).toMatchObject([{ name: 'refund', outcome: 'ok' }]);
  });

  it('refuses a tool that is not read-only through the tool for reading', async () => {
    const { client, ran, events } = await start(kind, { client: { onElicit: () => ACCEPT } });
    expect(textOf(await client.call('call_read_only_tool', { name: 'find', arguments: { id: 7 } }))).toBe(
      '[7]',
    );
    const refused = await client.call('call_read_only_tool', { name: 'refund' });
    expect([refused.isError, textOf(refused)]).toEqual([
      true,
      expect.stringContaining('Call it with call_tool'),
    ]);
    expect(ran).toEqual(['middleware find']);
    expect(events[1]).toMatchObject({ name: 'refund', outcome: 'FORBIDDEN', via: 'http' });
  });

  it.each([
    ['hidden', 'local'],
    ['internal', 'local'],
    ['nothing', undefined],
    ['call_tool', undefined],
  ])('knows no tool %s', async (name, source) => {
    const { client, events } = await start(kind);
    const result = await client.call('call_tool', { name, arguments: { name: 'find' } });
    expect([result.isError, textOf(result)]).toEqual([
      true,
      `There is no tool named "${name}". Find one with search_tools.`,
    ]);
    expect(events).toMatchObject([{ name, source, outcome: 'TOOL_NOT_FOUND' }]);
  });

  it('reports progress', async () => {
    const slow = tool('slow', { execute: (_input, context) => context.progress(1, 2) });
    const { client } = await start(kind, { tools: [slow] });
    const reports = [];
    await client.call('call_tool', { name: 'slow' }, { onprogress: (report) => reports.push(report) });
    expect(reports).toMatchObject([{ progress: 1, total: 2 }]);
  });
});

describe('an endpoint with search', () => {
  it('takes arguments as JSON text, within the limit of depth, and names those that are misplaced', async () => {
    const free = tool('free', { inputSchema: { type: 'object' } });
    const { client } = await start('modern', { tools: [free], limits: { maxDepth: 10 } });
    const answer = async (args) => textOf(await client.call('call_tool', args));
    expect(await answer({ name: 'find', arguments: '{"id":3}' })).toBe('[3]');
    expect(await answer({ name: 'find', arguments: null })).toContain('Tool "find" got invalid arguments');
    expect(await answer({ name: 'free', arguments: `${'{"a":'.repeat(20)}1${'}'.repeat(20)}` })).toContain(
      'nested more than 10',
    );
    expect(await answer({ name: 'find', id: 3 })).toMatch(/"call_tool" got invalid arguments.*id/);
    expect(await answer({})).toMatch(/"call_tool" got invalid arguments.*name/);
  });

  it("reaches an app's tool that has the name of one of its own", async () => {
    const { client } = await start('modern', {
      tools: [tool('search_tools')],
      search: { always: ['search_*'] },
    });
    expect(await client.names()).toEqual(OWN);
    expect(textOf(await client.call('call_tool', { name: 'search_tools' }))).toBe('search_tools');
  });

  it("stays within the endpoint's tags", async () => {
    const endpoints = [{ search: true, tags: ['public'] }];
    const { client } = await start('modern', { endpoints, tools: [tool('open', { tags: ['public'] })] });
    expect(await namesFound(client, 'order')).toEqual(['open']);
    expect(textOf(await client.call('call_tool', { name: 'find' }))).toContain('There is no tool');
  });

  it('calls a tool whose arguments are otherwise repeated in headers', async () => {
    const inputSchema = {
      type: 'object',
      properties: { region: { type: 'string', 'x-mcp-header': 'Region' } },
    };
    const { client } = await start('modern', {
      tools: [tool('marked', { inputSchema, execute: ({ region }) => region })],
    });
    expect(textOf(await client.call('call_tool', { name: 'marked', arguments: { region: 'eu' } }))).toBe(
      'eu',
    );
  });

  it('runs a task, and lists the tools that follow it', async () => {
    const { client, url } = await start('legacy', { tools: [tool('job', { task: true })] });
    expect(await client.names()).toEqual([...OWN, 'task_cancel', 'task_status']);
    expect(await taskClient(url).run('call_tool', { name: 'job' })).toMatchObject({
      status: 'completed',
      result: { content: [{ text: 'job' }] },
    });
  });

  it.each(ERAS)("challenges a %s client for the found tool's scopes", async (era) => {
    const issuer = await startIssuer();
    const resource = 'https://shop.example/mcp';
    const verifier = new JwksVerifier({ issuer: issuer.url, jwksUri: `${issuer.url}keys` });
    const { url } = await serve({
      endpoints: [{ search: true }],
      tools: [tool('read', { scopes: ['read'] }), tool('write', { scopes: ['write'] })],
      providers: [{ provide: 'verifier', useValue: verifier }],
      server: { auth: { verifier: 'verifier', issuer: issuer.url, resource } },
    });
    const token = await sign({ iss: issuer.url, aud: resource, sub: 'ann', exp: now() + 60, scope: 'read' });
    const request = requestOf(era, 'tools/call', { name: 'call_tool', arguments: { name: 'write' } });
    const { status, headers } = await post(url, request, bearer(token));
    expect([status, headers.get('www-authenticate')]).toEqual([
      403,
      expect.stringContaining('scope="read write"'),
    ]);
  });

  it("finds and calls each user's own remote tools", async () => {
    const { url } = await serve({
      endpoints: [{ search: true }],
      providers: [{ provide: APP_GUARD, useClass: SignInGuard }],
      mcpServers: { crm: perUserEntry((await userUpstream()).url, { expose: true }) },
    });
    const [ann, bob] = await Promise.all(['ann', 'bob'].map((user) => connect('modern', url, bearer(user))));
    expect([await namesFound(ann, 'private'), await namesFound(bob, 'private')]).toEqual([
      ['crm__ann_only'],
      ['crm__bob_only'],
    ]);
    expect(textOf(await ann.call('call_tool', { name: 'crm__ann_only' }))).toBe('for ann');
    expect(textOf(await bob.call('call_tool', { name: 'crm__ann_only' }))).toContain('There is no tool');
  });

  it('is also what a connection without HTTP can be', async () => {
    const { moduleRef } = await boot({ tools: [tool('only')] });
    const client = await createMcpTestClient(moduleRef, { search: true });
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(OWN);
    expect(textOf(await client.callTool({ name: 'call_tool', arguments: { name: 'only' } }))).toBe('only');
  });

  it('stops the boot for a wrong option', async () => {
    expect((await failureOf(boot({ endpoints: [{ search: ['whoami'] }] }))).message).toContain(
      'expected true, or { always }',
    );
  });
});
