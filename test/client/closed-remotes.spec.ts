import { UseGuards } from '@nestjs/common';
import { serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { bootWithRemote, listed, raw, scriptedRemote } from '../support/remotes.js';
import { failureOf } from '../support/waiting.js';

describe('a remote that renames a tool', () => {
  async function afterRename(entry, caller) {
    const remote = await scriptedRemote();
    const named = (...names) =>
      names.map((name) => listed(name, { inputSchema: { type: 'object', properties: { tenant: {} } } }));
    remote.tools = named('delete_user', 'read', 'search');
    const { registry, connections } = await serve({ mcpServers: { crm: { url: remote.url, ...entry } } });
    const namesNow = async (...tools) => {
      remote.tools = named(...tools);
      await connections.refresh('crm', caller);
      return (await registry.for(caller ?? {})).list().map(({ name }) => name.slice('crm__'.length));
    };
    return {
      names: await namesNow('deleteUser', 'read', 'search'),
      namesNow,
      status: () => connections.status().crm,
    };
  }

  it.each([
    { scopes: ['admin'] },
    { confirm: true },
    { fixed: { tenant: 'acme' } },
    { decorators: [UseGuards({ canActivate: () => false })] },
  ])('has its unnamed tools withheld until the rule matches again: %j', async (rule) => {
    const { names, namesNow, status } = await afterRename({
      tools: { delete_user: rule, read: {}, '*': { description: 'd' } },
    });
    expect(names).toEqual(['read']);
    const why = expect.stringContaining('the rule for "delete_user" matches no tool');
    expect(status().withheld).toEqual({ deleteUser: why, search: why });
    expect(await namesNow('delete_user', 'read', 'search')).toEqual(['delete_user', 'read', 'search']);
  });

  it('keeps those that include names, and not those that it only matches', async () => {
    const entry = { include: ['search', 'delete*'], tools: { delete_user: { confirm: true } } };
    expect((await afterRename(entry)).names).toEqual(['search']);
  });

  it.each([
    ['a rule that restricts nothing', { tools: { delete_user: { description: 'd' } } }],
    ['a glob', { tools: { 'delete_*': { confirm: true } } }],
    ["a user's own list", { perUser: { key: () => 'ann' }, tools: { delete_user: { confirm: true } } }],
  ])('loses no tool for %s', async (_what, entry) => {
    expect((await afterRename(entry, {})).names).toEqual(['deleteUser', 'read', 'search']);
  });
});

describe('a credential that a remote quotes', () => {
  const KEY = 'sk_live_0123456789abcdef';
  const failure = (text) => ({ isError: true, content: [{ type: 'text', text }] });

  it.each([
    ['a header', { headers: { 'X-Key': KEY } }],
    ['a function', { headers: ({ request }) => (request ? { Authorization: `Bearer ${KEY}` } : {}) }],
    ['a provider', { authProvider: { token: async () => KEY } }],
    ['an earlier request', { headers: ({ request }) => (request ? {} : { Cookie: `a=b; sid=${KEY}` }) }],
    ['Basic', { headers: { Authorization: `Basic ${btoa(`shop:${KEY}`)}` } }],
  ])(
    'is taken out of an isError result, as JSON and in a stream, if it comes from %s',
    async (_what, entry) => {
      for (const streams of [false, true]) {
        const remote = await scriptedRemote({
          'tools/call': raw({ result: failure(`Upstream refused ${KEY}.`) }, { streams }),
        });
        const { url } = await serve({ mcpServers: { crm: { url: remote.url, expose: true, ...entry } } });
        expect(textOf(await (await connect('modern', url)).call('crm__t'))).toBe(
          'Upstream refused [header].',
        );
      }
    },
  );

  it("is not another caller's header that only names a user", async () => {
    const { registry } = await bootWithRemote(
      { 'tools/call': () => failure('No such member: ann@example.test') },
      { headers: ({ request }) => ({ 'X-On-Behalf-Of': request?.user }) },
    );
    const failureFor = async (user) =>
      (await failureOf(registry.call('far__t', {}, { request: { user } }))).message;
    await failureFor('ann@example.test');
    expect(await failureFor('bob@example.test')).toBe('No such member: ann@example.test');
  });

  it('stays in a result that is no error', async () => {
    const { registry } = await bootWithRemote(
      { 'tools/call': () => ({ content: [{ type: 'text', text: KEY }] }) },
      { headers: { 'X-Key': KEY } },
    );
    expect(textOf(await registry.call('far__t'))).toBe(KEY);
  });

  it("is taken out of a child's isError result", async () => {
    const script = `require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
      const { id, method } = JSON.parse(line);
      const result = {
        initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'c', version: '1' } },
        'tools/list': { tools: [{ name: 't', inputSchema: { type: 'object' } }] },
        'tools/call': { isError: true, content: [{ type: 'text', text: 'Bad key ' + process.env.API_KEY }] },
      }[method];
      if (result) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
    });`;
    const child = {
      command: process.execPath,
      args: ['--input-type=commonjs', '-e', script],
      env: { API_KEY: KEY },
      protocol: 'legacy',
      connectTimeoutMs: 20_000,
    };
    const { registry } = await serve({ mcpServers: { child } });
    expect((await failureOf(registry.call('child__t'))).message).toBe('Bad key [env]');
  });
});
