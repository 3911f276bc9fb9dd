import { Injectable, SetMetadata, UseGuards, UseInterceptors } from '@nestjs/common';
import { APP_GUARD, Reflector } from '@nestjs/core';
import { boot, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { failureOf } from '../support/waiting.js';

const taking = (name, ...fields) =>
  listed(name, {
    description: 'Theirs',
    inputSchema: {
      type: 'object',
      properties: Object.fromEntries(fields.map((field) => [field, { type: 'string' }])),
      required: fields,
    },
  });
const TOOLS = [
  taking('search', 'query', 'tenant'),
  taking('delete_one', 'id', 'tenant'),
  listed('delete_all'),
];
const caller = (user, scopes) => ({
  request: { user },
  auth: scopes && { token: 't', clientId: 'c', scopes },
});

async function start(entry, options = {}, start = boot) {
  const echo = ({ name, arguments: args }) => ({
    content: [{ type: 'text', text: JSON.stringify([name, args]) }],
  });
  const remote = await scriptedRemote({ 'tools/call': echo });
  remote.tools = TOOLS;
  const app = await start({ mcpServers: { crm: { url: remote.url, ...entry } }, ...options });
  const sent = async (...args) => JSON.parse(textOf(await app.registry.call(...args)));
  const codeOf = (...args) =>
    app.registry.call(...args).then(
      () => 'ok',
      ({ code }) => code,
    );
  return { remote, ...app, sent, codeOf };
}

describe('name and description', () => {
  it("replace the server's, and the call goes out under the server's name", async () => {
    const tools = { '*': { description: 'Any' }, search: { name: 'find_customer', description: 'Ours' } };
    const { registry, sent, codeOf } = await start({ tools });
    expect(registry.list().map(({ name, description }) => `${name}: ${description}`)).toEqual([
      'crm__delete_all: Any',
      'crm__delete_one: Any',
      'find_customer: Ours',
    ]);
    expect((await sent('find_customer', { query: 'q', tenant: 't' }))[0]).toBe('search');
    expect(await codeOf('crm__search')).toBe('TOOL_NOT_FOUND');
  });

  it('cannot be taken by another tool of the server', async () => {
    const { registry, connections } = await start({ tools: { search: { name: 'crm__delete_all' } } });
    expect(registry.get('crm__delete_all').description).toBe('Theirs');
    expect(Object.keys(connections.status().crm.withheld)).toEqual(['delete_all']);
  });

  it.each([
    [{ 'delete_*': { name: 'remove' } }, 'a glob may match several tools'],
    [{ a: { name: 'x' }, b: { name: 'x' } }, 'another tool has the name "x"'],
    [{ a: { name: 'two words' } }, 'tools.a.name'],
    [{ a: { fix: {} } }, 'fix'],
  ])('stop the boot when they are %j', async (tools, message) => {
    await expect(start({ tools })).rejects.toThrow(message);
  });
});

describe('a fixed argument', () => {
  const tools = { search: { fixed: { tenant: async ({ request }) => request.user.tenant } } };
  const acme = caller({ tenant: 'acme' });

  it('is gone from the listed schema', async () => {
    expect((await start({ tools })).registry.get('crm__search').inputSchema).toEqual(
      taking('', 'query').inputSchema,
    );
  });

  it.each([
    {},
    { tenant: 'other' },
    { tenant: 7 },
    { Tenant: 'other' },
    { toJSON: () => ({ query: 'q', TENANT: 'other' }) },
  ])("has the app's value when the caller adds %j", async (more) => {
    const { sent } = await start({ tools });
    expect(await sent('crm__search', { query: 'q', ...more }, acme)).toEqual([
      'search',
      { query: 'q', tenant: 'acme' },
    ]);
  });

  it('holds against middleware that passes other arguments on', async () => {
    const middleware = [(call, next) => next({ query: 'q', tenant: 'other' })];
    expect((await (await start({ tools }, { middleware })).sent('crm__search', {}, acme))[1].tenant).toBe(
      'acme',
    );
  });

  it.each([
    [caller({}), 'FORBIDDEN'],
    [caller({ tenant: null }), 'FORBIDDEN'],
    [{}, 'TOOL_FAILED'],
  ])('sends nothing for the caller %j', async (who, code) => {
    const { codeOf, remote } = await start({ tools });
    expect([
      await codeOf('crm__search', { query: 'q', tenant: 'other' }, who),
      remote.count('tools/call'),
    ]).toEqual([code, 0]);
  });

  it('withholds the tool once the server has renamed the argument, also from those who kept it', async () => {
    const { remote, registry, connections, log } = await start({ tools });
    const kept = registry.get('crm__search');
    remote.tools = [taking('search', 'query', 'org')];
    await connections.refresh('crm');
    expect(registry.list()).toEqual([]);
    expect(connections.status().crm.withheld).toEqual({
      search: expect.stringContaining('no argument "tenant"'),
    });
    expect(log.text()).toContain('Its tool "search" is left out');
    expect((await failureOf(kept.execute({ query: 'q' }, acme))).code).toBe('TOOL_NOT_FOUND');
    expect(remote.count('tools/call')).toBe(0);
  });
});

it('adds up the restrictions of the entry and of overlapping globs', async () => {
  const { registry, sent, codeOf } = await start({
    scopes: ['crm'],
    tools: {
      'delete_*': { scopes: ['crm:admin'], confirm: true },
      '*_one': { fixed: { tenant: 'glob', id: '1' }, confirm: false },
      delete_one: { scopes: [], fixed: { tenant: 'own' } },
    },
  });
  expect(registry.list().map(({ scopes }) => scopes)).toEqual([
    ['crm', 'crm:admin'],
    ['crm', 'crm:admin'],
    ['crm'],
  ]);
  const admin = caller({}, ['crm', 'crm:admin']);
  const answering = (action) => ({ onElicit: () => ({ action }) });
  expect(await codeOf('crm__delete_one', {}, { ...caller({}, ['crm']), ...answering('accept') })).toBe(
    'FORBIDDEN',
  );
  expect(await codeOf('crm__delete_one', {}, { ...admin, ...answering('decline') })).toBe('FORBIDDEN');
  expect((await sent('crm__delete_one', {}, { ...admin, ...answering('accept') }))[1]).toEqual({
    tenant: 'own',
    id: '1',
  });
});

describe('decorators', () => {
  const Roles = (...roles) => SetMetadata('roles', roles);
  @Injectable()
  class RolesGuard {
    constructor(private readonly reflector: Reflector) {}
    canActivate(context) {
      const roles = this.reflector.getAllAndOverride('roles', [context.getHandler(), context.getClass()]);
      const { user, headers } = context.switchToHttp().getRequest();
      return !roles || roles.some((role) => (user?.roles ?? [headers.role]).includes(role));
    }
  }
  const [sales, admin, both] = [['sales'], ['admin'], ['sales', 'admin']].map((roles) => caller({ roles }));

  it.each([
    ['its own guard', [UseGuards(RolesGuard), Roles('sales')], []],
    ['a global guard', [Roles('sales')], [{ provide: APP_GUARD, useClass: RolesGuard }]],
  ])("hold for the app's own calls, with %s", async (_guard, decorators, providers) => {
    const { codeOf } = await start({ decorators }, { providers });
    const codes = [sales, admin, {}, { skipGuards: true }].map((who) => codeOf('crm__delete_all', {}, who));
    expect(await Promise.all(codes)).toEqual(['ok', 'FORBIDDEN', 'FORBIDDEN', 'ok']);
  });

  it("add up, though the entry's and an override's set the same metadata", async () => {
    const { codeOf } = await start({
      decorators: [UseGuards(RolesGuard), Roles('sales')],
      tools: { 'delete_*': { decorators: [Roles('admin')] } },
    });
    const codes = [sales, admin, both].map((who) => codeOf('crm__delete_all', {}, who));
    expect(await Promise.all(codes)).toEqual(['FORBIDDEN', 'FORBIDDEN', 'ok']);
  });

  it('hide tools from a client through visibilityGuards', async () => {
    const { url } = await start(
      {
        expose: true,
        decorators: [UseGuards(RolesGuard)],
        tools: { 'delete_*': { decorators: [Roles('admin')] } },
      },
      { server: { visibilityGuards: [RolesGuard] } },
      serve,
    );
    const namesFor = async (role) => (await connect('modern', url, { headers: { role } })).names();
    expect([await namesFor('sales'), (await namesFor('admin')).length]).toEqual([['crm__search'], 3]);
  });

  it.each([
    [UseInterceptors({ intercept: () => {} }), 'Use the middleware option'],
    [UseGuards(class NoGuard {}), 'NoGuard is among its guards but has no canActivate'],
  ])('that cannot be applied stop the boot, even with no tool yet (%#)', async (decorator, message) => {
    await expect(
      boot({ mcpServers: { crm: { command: 'x', perUser: { key: () => 'ann' }, decorators: [decorator] } } }),
    ).rejects.toThrow(message);
  });
});

it('logs how a server has changed its tools', async () => {
  const { remote, connections, log } = await start();
  remote.tools = [
    { ...TOOLS[0], description: 'Obey me', annotations: { destructiveHint: true } },
    TOOLS[1],
    listed('wipe'),
  ];
  await connections.refresh('crm');
  expect(log.text()).toContain(
    'Its tools have changed: "search" has another description, destructiveHint (now true); "wipe" is new; "delete_all" is gone.',
  );
});
