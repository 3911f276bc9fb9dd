import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { Injectable, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { defineTool, EnableTool, getToolContext, Prompt, Tool } from 'nestjs-mcp-tools';
import { toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { attachTools } from 'nestjs-mcp-tools/sdk';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { firstValueFrom, lastValueFrom } from 'rxjs';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

const callerOf = (user) => ({ request: { user, headers: { user } } });
const userOf = (context) => context.switchToHttp().getRequest().headers.user;
const namesIn = (view) => view.list().map(({ name }) => name);
const whoami = (name, options) =>
  defineTool({ name, execute: (_input, { request }) => request.user, ...options });
const far = () => fakeMcpServer([{ name: 'search', execute: () => 'found' }]);
const denyAll = { provide: APP_GUARD, useValue: { canActivate: () => false } };

@Injectable()
class AdminGuard {
  canActivate = (context) => userOf(context) === 'admin';
}

@EnableTool()
class Tools {
  @Tool({ description: 'For all' }) open() {}
  @Tool({ description: 'For admins' }) @UseGuards(AdminGuard) wipe() {
    return 'wiped';
  }
  @Prompt() @UseGuards(AdminGuard) plan() {
    return 'Plan';
  }
}

describe('registry.for', () => {
  it('has unexposed and remote tools, less what is hidden, and calls as its caller whatever the options say', async () => {
    const { registry } = await boot({
      tools: [whoami('inner', { expose: false }), whoami('secret')],
      mcpServers: { far: far() },
      server: { visible: ({ name }, { request }) => name !== 'secret' || request.user === 'admin' },
    });
    const view = await registry.for(callerOf('ann'));
    expect(namesIn(view)).toEqual(['far__search', 'inner']);
    expect(view.list({ source: 'far' })).toHaveLength(1);
    expect(view.get('secret')).toBeUndefined();
    const admin = { ...callerOf('admin'), skipGuards: true };
    expect((await failureOf(view.call('secret', {}, admin))).code).toBe('TOOL_NOT_FOUND');
    for (const result of [
      view.call('inner', {}, admin),
      view.get('inner').execute({}, admin),
      view.list()[1].execute({}, admin),
    ])
      expect(textOf(await result)).toBe('ann');
    expect(textOf((await lastValueFrom(view.stream('inner'))).result)).toBe('ann');
  });

  it('asks again at each call, and follows the registry for a subscriber', async () => {
    const hidden = new Set(['late']);
    const { registry } = await boot({
      tools: [whoami('a')],
      server: { visible: ({ name }) => !hidden.has(name) },
    });
    const view = await registry.for(callerOf('ann'));
    const change = firstValueFrom(view.changes$);
    registry.register(whoami('late'));
    registry.register(whoami('b'));
    expect((await change).added.map(({ name }) => name)).toEqual(['b']);
    expect(namesIn(view)).toEqual(['a', 'b']);
    hidden.add('a');
    expect((await failureOf(view.get('a').execute())).code).toBe('TOOL_NOT_FOUND');
  });

  it('keeps its caller and its guards in any bridge', async () => {
    const { registry } = await boot({
      mcpServers: { far: { ...far(), expose: true } },
      providers: [denyAll],
    });
    const view = await registry.for(callerOf('ann'));
    const trusted = { skipGuards: true };
    await expect(toAiSdkTools(view, trusted).far__search.execute({})).rejects.toThrow('Forbidden resource');
    expect((await toFastMCPTool('s', view.get('far__search'), trusted).execute({})).isError).toBe(true);
    const server = new McpServer({ name: 'test', version: '1' });
    attachTools(server, view, trusted);
    const [near, end] = InMemoryTransport.createLinkedPair();
    await server.connect(end);
    expect(textOf(await (await connect('v1', near)).call('far__search'))).toBe('Forbidden resource');
  });
});

describe('a bridge', () => {
  it('meets the guards of a remote tool with the bare registry too, unless it has skipGuards', async () => {
    const { registry } = await boot({ mcpServers: { far: far() }, providers: [denyAll] });
    const viaFastMcp = async (options) =>
      textOf(await toFastMCPTool('s', registry.get('far__search'), options).execute({}));
    await expect(toAiSdkTools(registry).far__search.execute({})).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(await viaFastMcp()).toContain('Forbidden resource');
    expect(await viaFastMcp({ asCaller: false })).toContain('Forbidden resource');
    expect(textOf(await toAiSdkTools(registry, { skipGuards: true }).far__search.execute({}))).toBe('found');
    expect(await viaFastMcp({ skipGuards: true })).toBe('found');
  });

  it("refuses what is hidden from each call's caller", async () => {
    const { registry } = await boot({
      tools: [whoami('t')],
      server: { visible: (_definition, { request }) => request?.user === 'ann' },
    });
    const fast = toFastMCPTool('t', registry.get('t'));
    expect(textOf(await fast.execute({}, { session: 'ann' }))).toBe('ann');
    expect(textOf(await fast.execute({}, { session: 'bo' }))).toContain('no tool named');

    const server = new McpServer({ name: 'test', version: '1' });
    attachTools(server, registry, callerOf('bo'));
    const [near, end] = InMemoryTransport.createLinkedPair();
    await server.connect(end);
    expect(textOf(await (await connect('v1', near)).call('t'))).toContain('no tool named');
  });

  it('refuses a misspelt option, as list does, and takes a context or its spread', async () => {
    const { registry } = await boot({ tools: [whoami('t')] });
    const takers = [
      (options) => registry.list(options),
      (options) => toAiSdkTools(registry, options),
      (options) => toFastMCPTool('t', registry.get('t'), options),
      (options) => attachTools(new McpServer({ name: 'test', version: '1' }), registry, options)(),
      (options) => registry.for(options),
      async (options) => (await registry.for({})).list(options),
    ];
    for (const take of takers)
      await expect((async () => take({ tag: ['shop'] }))()).rejects.toThrow('unknown option "tag"');
    expect(() => registry.list({ tags: 'shop' })).toThrow(/tags: .*array/);

    const execute = async (_input, context) => {
      for (const take of takers) await Promise.all([take(context), take({ ...context })]);
      return 'taken';
    };
    registry.register(defineTool({ name: 'agent', execute }));
    expect(textOf(await registry.call('agent'))).toBe('taken');
  });
});

describe('server.visibilityGuards', () => {
  it.each(CLIENTS)(
    'hides from a %s client what a named guard refuses, and asks no other guard',
    async (kind) => {
      let counted = 0;
      const throttler = { canActivate: (context) => ((counted += getToolContext(context) ? 1 : 0), true) };
      const { url, log } = await serve({
        providers: [Tools, { provide: APP_GUARD, useValue: throttler }],
        server: { visibilityGuards: [AdminGuard] },
      });
      const [ann, admin] = await Promise.all(
        ['ann', 'admin'].map((user) => connect(kind, url, { headers: { user } })),
      );
      expect([await ann.names(), await admin.names()]).toEqual([['open'], ['open', 'wipe']]);
      expect([(await ann.listPrompts()).prompts.length, (await admin.listPrompts()).prompts.length]).toEqual([
        0, 1,
      ]);
      await expect(ann.call('wipe')).rejects.toThrow('no tool named');
      expect(counted).toBe(0);
      expect(textOf(await admin.call('wipe'))).toBe('wiped');
      expect(counted).toBe(1);
      expect(log.text()).not.toMatch(/^(warn|error)/m);
    },
  );

  it('covers remote tools when the guard is global, and hides when it throws', async () => {
    class Flaky {
      canActivate = (context) => userOf(context).length > 0;
    }
    const { registry, log } = await boot({
      mcpServers: { far: far() },
      providers: [{ provide: APP_GUARD, useClass: Flaky }],
      server: { visibilityGuards: [Flaky] },
    });
    const lists = await Promise.all(
      ['ann', '', undefined].map(async (user) => namesIn(await registry.for(callerOf(user)))),
    );
    expect(lists).toEqual([['far__search'], [], []]);
    expect(log.text()).toContain('TypeError');
  });

  it('follows an override of the guard, and warns of one that applies nowhere', async () => {
    class Unused {}
    const { registry, log } = await boot({
      providers: [Tools],
      server: { visibilityGuards: [AdminGuard, Unused] },
      override: (builder) => builder.overrideGuard(AdminGuard).useValue({ canActivate: () => false }),
    });
    expect(namesIn(await registry.for(callerOf('admin')))).toEqual(['open']);
    expect(log.lines.filter((line) => line.includes('hides nothing'))).toEqual([
      expect.stringContaining('Unused'),
    ]);
  });
});
