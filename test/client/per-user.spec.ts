import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { defineTool, InjectTool, McpNotifier } from 'nestjs-mcp-tools';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { RemoteServers } from '../../lib/client/mcp.connections.js';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { fixture, isAlive } from '../support/processes.js';
import { realRemote } from '../support/remotes.js';
import { as, perUserEntry, SignInGuard, toolOf, userUpstream } from '../support/user-upstream.js';
import { deferred, failureOf, until } from '../support/waiting.js';

const key = ({ request }) => request?.user?.id;
const local = defineTool({ name: 'local', description: 'Shared', execute: () => 'local' });

async function start(more, options) {
  const upstream = await userUpstream();
  const app = await boot({
    tools: [local],
    mcpServers: { crm: perUserEntry(upstream.url, more) },
    ...options,
  });
  const namesFor = async (caller) => (await app.registry.for(caller)).list().map(({ name }) => name);
  const whoami = async (caller) => textOf(await app.registry.call('crm__whoami', {}, caller));
  return { upstream, ...app, namesFor, whoami, users: () => app.connections.status().crm.users };
}

describe.each(['legacy', 'modern'])('a perUser server (%s)', (protocol) => {
  it('connects to nobody at boot, and gives each user their own list and results', async () => {
    const { upstream, registry, namesFor, whoami } = await start({ protocol });
    expect(upstream.connects()).toEqual([]);
    expect(await namesFor(as('ann'))).toEqual(['crm__ann_only', 'crm__ask', 'crm__whoami', 'local']);
    expect(await namesFor(as('bob'))).toEqual(['crm__ask', 'crm__bob_only', 'crm__whoami', 'local']);
    expect([await whoami(as('ann')), await whoami(as('bob'))]).toEqual(['ann', 'bob']);
    expect(registry.list().map(({ name }) => name)).toEqual(['local']);
    expect(upstream.connects()).toEqual(['ann', 'bob']);
  });

  it("does not find another user's tool, and refuses a caller with no key", async () => {
    const { upstream, registry, namesFor } = await start({ protocol });
    const events = [];
    registry.calls$.subscribe(({ outcome }) => events.push(outcome));
    await registry.call('crm__ann_only', {}, as('ann'));
    await failureOf(registry.call('crm__ann_only', {}, as('bob')));
    expect((await failureOf(registry.call('crm__ann_only'))).message).toContain('this call has no user');
    expect(events).toEqual(['ok', 'TOOL_NOT_FOUND', 'FORBIDDEN']);
    expect(await namesFor({})).toEqual(['local']);
    expect(upstream.tokensFor('tools/call')).toEqual(['ann']);
  });

  it("puts two users' questions at once each to their own user", async () => {
    const { registry } = await start({ protocol });
    const asked = [];
    const ask = (user) =>
      registry.call(
        'crm__ask',
        {},
        {
          ...as(user),
          onElicit: async ({ message }) => {
            asked.push(`${user}: ${message}`);
            await until(() => asked.length === 2);
            return { action: 'accept', content: { word: user.toUpperCase() } };
          },
        },
      );
    expect((await Promise.all([ask('ann'), ask('bob')])).map(textOf)).toEqual([
      'ann said ANN',
      'bob said BOB',
    ]);
    expect(asked.sort()).toEqual(['ann: Word of ann?', 'bob: Word of bob?']);
  });

  it('opens one connection for 50 first calls, and uses a new token for calls and lists', async () => {
    const { upstream, connections, whoami } = await start({ protocol });
    expect(new Set(await Promise.all(Array.from({ length: 50 }, () => whoami(as('ann')))))).toEqual(
      new Set(['ann']),
    );
    upstream.refused.add('ann');
    expect(await whoami(as('ann', 'ann.new'))).toBe('ann.new');
    await connections.refresh('crm', as('ann', 'ann.new'));
    expect(upstream.tokensFor('tools/list').at(-1)).toBe('ann.new');
    expect(upstream.connects()).toEqual(['ann']);
  });
});

it("asks a plain authProvider again, so that it does not keep the first caller's token", async () => {
  const authProvider = async ({ request }) => ({ token: async () => request.headers.authorization.slice(7) });
  const { whoami } = await start({ headers: undefined, authProvider });
  expect([await whoami(as('ann')), await whoami(as('ann', 'ann.new'))]).toEqual(['ann', 'ann.new']);
});

it("tells callers apart by the app's identity with perUser: true", async () => {
  const identify = ({ request }) => `${request.user.tenant}/${request.user.id}`;
  const { whoami, users } = await start({ perUser: true }, { server: { identify } });
  for (const tenant of ['a', 'b', 'a'])
    await whoami({ request: { ...as('ann').request, user: { id: 'ann', tenant } } });
  expect(users()).toBe(2);
});

it('serves an injected tool to the caller that is passed', async () => {
  @Injectable()
  class Crm {
    @InjectTool('crm__whoami') whoami;
  }
  const { moduleRef, log } = await start({}, { providers: [Crm] });
  expect(textOf(await moduleRef.get(Crm).whoami.execute({}, as('bob')))).toBe('bob');
  expect(log.text()).not.toContain('warn');
});

describe("one user's trouble", () => {
  it.each(['hanging', 'refused'])('costs nobody else anything when their connection is %s', async (user) => {
    const { connections, registry, namesFor, whoami } = await start({ connectTimeoutMs: 1500 });
    const order = [];
    await Promise.all([
      namesFor(as(user)).then((names) => order.push(names)),
      whoami(as('bob')).then(() => order.push('bob')),
    ]);
    expect(order).toEqual(
      user === 'hanging' ? ['bob', ['local']] : expect.arrayContaining(['bob', ['local']]),
    );
    expect((await failureOf(registry.call('crm__whoami', {}, as(user)))).code).toBe('UNAVAILABLE');
    expect(connections.status()).toEqual({ crm: { status: 'up', state: 'ready', tools: 0, users: 2 } });
  });

  it('ends when they come back with a good token', async () => {
    const { whoami } = await start();
    await failureOf(whoami(as('ann', 'refused')));
    expect(await whoami(as('ann'))).toBe('ann');
  });

  it('is logged once for all users, with no key in it', async () => {
    const { log, namesFor } = await start();
    for (const user of ['ann', 'bob']) await namesFor(as(user, 'refused'));
    expect(log.lines.filter((line) => line.startsWith('warn'))).toEqual([
      expect.stringContaining('MCP server "crm", for a user: It is reconnecting: HTTP 401'),
    ]);
  });

  it("is masked if it is the app's own function that throws", async () => {
    const authProvider = () => Promise.reject(new Error('password=hunter2'));
    const { whoami, namesFor, log } = await start({ authProvider });
    expect((await failureOf(whoami(as('ann')))).message).toMatch(/failed\. Reference: [\w-]+$/);
    expect(await namesFor(as('ann'))).toEqual(['local']);
    expect(log.text()).toContain('hunter2');
  });
});

describe('the pool', () => {
  it('closes an idle connection, ends its session, and opens it again for a tool that was kept', async () => {
    const { upstream, registry, users } = await start({ protocol: 'legacy', perUser: { key, idleMs: 200 } });
    const kept = (await registry.for(as('ann'))).get('crm__ann_only');
    await until(() => upstream.tokensFor('DELETE').length === 1);
    expect(users()).toBe(0);
    expect(textOf(await kept.execute())).toBe('for ann');
  });

  it('makes room by closing the connection that has been unused for longest', async () => {
    const { upstream, whoami, users } = await start({ perUser: { key, max: 2 } });
    for (const user of ['ann', 'bob', 'ann', 'cy', 'ann', 'bob']) await whoami(as(user));
    expect([users(), upstream.connects()]).toEqual([2, ['ann', 'bob', 'cy', 'bob']]);
  });

  it('closes no connection that is in use, and turns a further user away', async () => {
    const { registry, whoami } = await start({ perUser: { key, max: 1, idleMs: 1 } });
    const [asked, answer] = [deferred(), deferred()];
    const call = registry.call(
      'crm__ask',
      {},
      { ...as('ann'), onElicit: () => (asked.resolve(), answer.promise) },
    );
    await asked.promise;
    expect(await failureOf(whoami(as('bob')))).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('perUser.max'),
    });
    answer.resolve({ action: 'accept', content: { word: 'tea' } });
    expect(textOf(await call)).toBe('ann said tea');
    expect(await whoami(as('bob'))).toBe('bob');
  });

  it('gives each user, and each new token, a child, and leaves none behind', async () => {
    const { entry, journal } = await realRemote('stdio v2');
    const env = ({ request }) => ({ ...entry.env, TOKEN: request.headers.authorization });
    const { registry, moduleRef } = await boot({ mcpServers: { far: { ...entry, env, perUser: { key } } } });
    const pids = [];
    for (const caller of [as('ann'), as('bob'), as('ann'), as('ann', 'new')])
      pids.push(textOf(await registry.call('far__pid', {}, caller)));
    expect([pids[0] === pids[2], new Set(pids).size]).toEqual([true, 3]);
    await moduleRef.close();
    expect(journal.pids().filter(isAlive)).toEqual([]);
  });

  it("lets a user with ever new tokens neither fill the pool nor close another user's child", async () => {
    const program = fixture('echo-server.js');
    const env = ({ request }) => ({ TOKEN: request.headers.authorization });
    const [asked, answer] = [[], deferred()];
    const far = {
      command: process.execPath,
      args: [program, 'stdio'],
      protocol: 'legacy',
      connectTimeoutMs: 20_000,
      env,
      perUser: { key, max: 4 },
    };
    const { registry, connections, moduleRef } = await boot({ mcpServers: { far } });
    const { users } = moduleRef.get(RemoteServers).byName.get('far');
    await registry.call('far__echo', {}, as('ann'));
    const [ofAnn] = users.clients;
    const hold = (token) => users.use(as('bob', token), () => (asked.push(token), answer.promise));
    const held = [hold('one'), hold('two')];
    await until(() => asked.length === 2);
    expect(await failureOf(registry.call('far__echo', {}, as('bob', 'three')))).toMatchObject({
      code: 'UNAVAILABLE',
    });
    await registry.call('far__echo', {}, as('cy'));
    answer.resolve();
    await Promise.all(held);
    await registry.call('far__echo', {}, as('bob', 'four'));
    expect([users.clients.includes(ofAnn), connections.status().far.users]).toEqual([true, 3]);
  });

  it("opens a child for a user's new token though the pool is full of idle ones", async () => {
    const env = ({ request }) => ({ TOKEN: request.headers.authorization });
    const args = [fixture('echo-server.js'), 'stdio'];
    const far = {
      command: process.execPath,
      args,
      protocol: 'legacy',
      connectTimeoutMs: 20_000,
      env,
      perUser: { key, max: 2 },
    };
    const { registry, moduleRef } = await boot({ mcpServers: { far } });
    await registry.call('far__echo', {}, as('bob'));
    const { users } = moduleRef.get(RemoteServers).byName.get('far');
    const result = await users.use(as('ann'), () => registry.call('far__echo', {}, as('ann', 'renewed')));
    expect(textOf(result)).toBe('{}');
  });

  it("counts all users' tools against twice maxListBytes, and each shared tool once", async () => {
    // A tool counts as 2,048 bytes, so one user may list two, and all users four. Each has a shared one and their own.
    const transport = ({ request: { user } }) =>
      fakeMcpServer(['shared', user.id].map((name) => ({ name, execute: () => user.id }))).transport();
    const { registry, connections } = await boot({
      mcpServers: { far: { transport, perUser: { key }, maxListBytes: 4500 } },
    });
    const open = [];
    for (const user of ['ann', 'bob', 'cy', 'dee', 'ann']) {
      expect(textOf(await registry.call('far__shared', {}, as(user)))).toBe(user);
      open.push(connections.status().far.users);
    }
    expect(open).toEqual([1, 2, 3, 3, 3]);
  });

  it('gives a call the whole of its timeout to connect again, after a slow yes', async () => {
    const { registry, users } = await start({
      timeoutMs: 1500,
      perUser: { key, idleMs: 50 },
      tools: { whoami: { confirm: true } },
    });
    const onElicit = async () => {
      await Promise.all([sleep(1600), until(() => users() === 0)]);
      return { action: 'accept' };
    };
    expect(textOf(await registry.call('crm__whoami', {}, { ...as('ann'), onElicit }))).toBe('ann');
  });

  it('gives a custom transport the caller', async () => {
    const transport = ({ request }) =>
      fakeMcpServer([{ name: 't', execute: () => request.user.id }]).transport();
    const { registry } = await boot({ mcpServers: { far: { transport, perUser: { key } } } });
    for (const user of ['ann', 'bob']) expect(textOf(await registry.call('far__t', {}, as(user)))).toBe(user);
  });
});

describe.each(CLIENTS)('a gateway for many users (%s client)', (kind) => {
  async function startGateway(more) {
    const upstream = await userUpstream();
    const gateway = await serve({
      providers: [{ provide: APP_GUARD, useClass: SignInGuard }],
      mcpServers: { crm: perUserEntry(upstream.url, { expose: true, ...more }) },
    });
    const clientOf = (user) => connect(kind, gateway.url, { headers: { authorization: `Bearer ${user}` } });
    return { upstream, gateway, ann: await clientOf('ann'), bob: await clientOf('bob') };
  }

  it('serves each their own tools', async () => {
    const { ann, bob } = await startGateway();
    expect(await ann.names()).toEqual(['crm__ann_only', 'crm__ask', 'crm__whoami']);
    expect(await bob.names()).toEqual(['crm__ask', 'crm__bob_only', 'crm__whoami']);
    expect(textOf(await bob.call('crm__whoami'))).toBe('bob');
    await expect(bob.call('crm__ann_only')).rejects.toThrow('There is no tool named');
  });

  it('does not connect to a server that it does not expose', async () => {
    const { upstream, ann } = await startGateway({ expose: false });
    expect(await ann.names()).toEqual([]);
    await expect(ann.call('crm__whoami')).rejects.toThrow('There is no tool named');
    expect(upstream.connects()).toEqual([]);
  });

  it("tells only that user's clients of a change to a user's list", async () => {
    const { upstream, gateway, ann, bob } = await startGateway();
    const heard = (client) =>
      client.notices.filter(({ method }) => method.includes('tools/list_changed')).length;
    for (const client of [ann, bob]) {
      await (kind === 'modern' ? client.listen({ toolsListChanged: true }) : until(client.streams));
      await client.names();
    }
    upstream.registry.register(toolOf('ann', 'more'));
    await until(() => heard(ann));
    expect(await ann.names()).toContain('crm__more');
    // A notice for all comes after any that was sent to Bob by mistake.
    gateway.app.get(McpNotifier).toolsChanged();
    await until(() => heard(ann) === 2 && heard(bob));
    expect(heard(bob)).toBe(1);
  });
});

it("keeps a view's list current with its user's changes", async () => {
  const { upstream, registry } = await start();
  const view = await registry.for(as('ann'));
  const changed = deferred();
  view.changes$.subscribe(changed.resolve);
  upstream.registry.register(toolOf('ann', 'more'));
  expect(await changed.promise).toMatchObject({ added: [{ name: 'crm__more' }], removed: [], updated: [] });
});

it.each([
  [
    { command: 'x', env: () => ({}) },
    'its env is a function, but all callers share one connection. Add perUser.',
  ],
  [{ url: 'http://127.0.0.1/mcp', authProvider: () => ({}) }, 'its authProvider is a function'],
  [{ command: 'x', perUser: true, required: true }, 'Remove required'],
  [{ command: 'x', perUser: { idle: 1 } }, 'perUser'],
])('stops the boot for %j', async (entry, message) => {
  await expect(boot({ mcpServers: { crm: entry } })).rejects.toThrow(message);
});
