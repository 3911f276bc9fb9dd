import { Controller, Post, Req, UseGuards } from '@nestjs/common';
import session from 'express-session';
import {
  defineTool,
  EnableTool,
  Tool,
  ToolCtx,
  RouteTool,
  toModelTools,
  ToolRegistry,
} from 'nestjs-mcp-tools';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { globalGuard, requestIn } from '../support/enhancers.js';
import { as as withJwt, AUTH } from '../support/existing-app.js';
import { heldTool, taskClient } from '../support/tasks.js';
import { userUpstream } from '../support/user-upstream.js';
import { failureOf } from '../support/waiting.js';

const token = (more) => ({ token: 'an-access-token-of-some-length', clientId: 'web', scopes: [], ...more });
const whoami = (name, more) =>
  defineTool({ name, execute: (_input, { callerId }) => callerId ?? 'nobody', ...more });
const outcomeOf = (call) => call.then(textOf, ({ code }) => code);

describe('callerId', () => {
  const byTenant = ({ request }) => `${request.tenant}/${request.user.id}`;
  const API_KEY = 'sk_live_0123456789abcdef';

  it.each([
    [byTenant, { request: { tenant: 'acme', user: { id: 1 } } }, 'acme/1'],
    [() => 7, {}, '7'],
    [() => undefined, { request: { user: { id: 1 } } }, 'nobody'],
    [undefined, { auth: token({ extra: { sub: 'ann' } }), request: { user: { id: 1 } } }, 'ann'],
    [undefined, { request: { auth: token({ extra: { sub: 'ann' } }) } }, 'ann'],
    [undefined, { auth: token(), request: { user: { _id: { toJSON: () => '65f0' } } } }, '65f0'],
    [undefined, { auth: token() }, 'nobody'],
    [undefined, { request: { headers: { authorization: `Bearer ${API_KEY}` } } }, 'nobody'],
    [
      ({ request }) => request.headers['x-api-key'],
      { request: { headers: { 'x-api-key': API_KEY } } },
      expect.stringMatching(/^[\w-]{27}$/),
    ],
  ])(
    'is the same in a call, a job, a nested call and their events (%#)',
    async (identify, caller, expected) => {
      const outer = defineTool({
        name: 'outer',
        task: true,
        execute: (_input, context) => registry.call('plain', {}, context),
      });
      const { registry } = await boot({
        tools: [whoami('plain'), whoami('job', { task: true }), outer],
        server: { identify },
      });
      const ids = [];
      registry.calls$.subscribe(({ callerId }) => ids.push(callerId ?? 'nobody'));
      // A token without a subject gets no task.
      const names = caller.auth && !caller.auth.extra ? ['plain'] : ['plain', 'job', 'outer'];
      for (const name of names) expect(textOf(await registry.call(name, {}, caller))).toEqual(expected);
      await registry.call('unknown', {}, caller).catch(() => {});
      expect([...new Set(ids)]).toEqual([expected]);
      expect(ids.join()).not.toContain(API_KEY);
    },
  );
});

describe("a user's own connection", () => {
  const crm = (perUser) => ({ ...fakeMcpServer([{ name: 't', execute: () => 'ran' }]), perUser });

  it('never rests on a guess: the boot stops, and so does adding the server later', async () => {
    const fix = /"crm": nothing says who its users are.*perUser: \{ key: /;
    for (const perUser of [true, { max: 5 }])
      await expect(boot({ mcpServers: { crm: crm(perUser) } })).rejects.toThrow(fix);
    await expect((await boot()).connections.add('crm', crm(true))).rejects.toThrow(fix);
  });

  it("goes by the token's subject under server.auth, also in request.auth, and by nothing else", async () => {
    const auth = {
      issuer: 'http://localhost',
      resource: 'http://localhost/mcp',
      verifier: { verifyAccessToken() {} },
    };
    const { registry, connections } = await boot({
      tools: [defineTool({ name: 'refund', scopes: ['orders'], execute: () => 'ran' })],
      mcpServers: { crm: crm(true) },
      server: { auth },
    });
    const request = { auth: token({ scopes: ['orders'], extra: { sub: 'ann' } }) };
    const mine = await registry.for({ request });
    expect(mine.list().map(({ name }) => name)).toEqual(['crm__t', 'refund']);
    for (const name of ['crm__t', 'refund'])
      expect([textOf(await mine.call(name)), textOf(await registry.call(name, {}, { request }))]).toEqual([
        'ran',
        'ran',
      ]);
    await connections.refresh('crm', { request });
    for (const caller of [{ request: { user: { id: 'ann' } } }, { auth: token() }])
      expect(await outcomeOf(registry.call('crm__t', {}, caller))).toBe('FORBIDDEN');
    expect(connections.status().crm.users).toBe(1);
  });

  it("is a job's too, though its key comes from a header that the job has not kept", async () => {
    const upstream = await userUpstream();
    const key = ({ request }) => `${request.headers['x-api-key']}:${request.user.id}`;
    const authProvider = ({ request }) => ({ token: async () => request.user.crmToken });
    @Controller('relay')
    class RelayController {
      constructor(private readonly registry: ToolRegistry) {}

      @Post() @RouteTool({ name: 'route', task: true }) async relay(@Req() request) {
        return textOf(await this.registry.call('crm__whoami', {}, { request }));
      }
    }
    const relay = (name, callerOf) =>
      defineTool({
        name,
        task: true,
        execute: (_input, context) => registry.call('crm__whoami', {}, callerOf(context)),
      });
    const signIn = globalGuard((context) => {
      const request = requestIn(context);
      return Boolean((request.user = { id: 1, crmToken: `token-of-${request.headers['x-name']}` }));
    });
    const { registry } = await serve({
      platform: 'fastify',
      controllers: [RelayController],
      providers: [signIn],
      tasks: { keep: [] },
      tools: [
        relay('context', (context) => context),
        relay('request', ({ request }) => ({ request })),
        relay('copy', ({ request }) => ({ request: { ...request } })),
      ],
      mcpServers: { crm: { url: upstream.url, perUser: { key }, authProvider } },
    });
    for (const name of ['context', 'request', 'route', 'copy']) {
      for (const tenant of ['acme', 'globex']) {
        const request = { headers: { 'x-api-key': `key-of-${tenant}`, 'x-name': tenant } };
        expect(await outcomeOf(registry.call(name, {}, { request }))).toBe(`token-of-${tenant}`);
      }
    }
  });
});

describe.each([false, true])('where a tenant is a part of the user, with task: %p', (task) => {
  async function start(execute) {
    const upstream = await userUpstream();
    const signIn = globalGuard(async (context) => Boolean((requestIn(context).user = { id: 1 })));
    const addTenant = {
      canActivate: (context) =>
        Boolean((requestIn(context).user.tenant = requestIn(context).headers['x-tenant'])),
    };
    @EnableTool()
    class Tools {
      @Tool({ task }) @UseGuards(addTenant) outer(@ToolCtx() context) {
        return execute(context, (name = 'crm__whoami') => outcomeOf(app.registry.call(name, {}, context)));
      }
    }
    const authProvider = ({ request: { user } }) => ({
      clientMetadata: {},
      clientInformation() {},
      tokens: () => ({ access_token: user.tenant }),
    });
    const app = await serve({
      providers: [Tools, signIn],
      tools: [whoami('inner')],
      server: { identify: ({ request }) => `${request.user.tenant}/${request.user.id}` },
      mcpServers: { crm: { url: upstream.url, perUser: true, authProvider } },
    });
    return async (tenant) =>
      textOf(await (await connect('legacy', app.url, { headers: { 'x-tenant': tenant } })).call('outer'));
  }

  it('nested calls keep it, though a global guard signs the user in again for each', async () => {
    const callAs = await start(async (_context, call) =>
      [...(await Promise.all([call(), call('inner'), call()])), await call()].join(),
    );
    for (const tenant of ['acme', 'globex'])
      expect(await callAs(tenant)).toBe(`${tenant},${tenant}/1,${tenant},${tenant}`);
  });

  it("a tool that puts another user on the request never brings that user's account onto its caller's connection", async () => {
    let isSwitching = true;
    const callAs = await start((context, call) => {
      if (isSwitching) context.request.user = { id: 1, tenant: 'globex' };
      return call();
    });
    expect(await callAs('acme')).toBe(task ? 'FORBIDDEN' : 'globex');
    isSwitching = false;
    expect(await callAs('acme')).toBe('acme');
  });
});

it.each([
  [({ headers }) => headers['x-auth-token'], { headers: { 'x-auth-token': 'short-key' } }],
  [({ query }) => query.api_key, { query: { api_key: 'short-key' } }],
  [({ cookies }) => `user ${cookies.sid}`, { cookies: { sid: 'short-key-of-a-session' } }],
])('callerId is never a credential (%#)', async (pick, request) => {
  const { registry } = await boot({
    tools: [whoami('t')],
    server: { identify: (caller) => pick(caller.request) },
  });
  expect(textOf(await registry.call('t', {}, { request }))).toMatch(/^[\w-]{27}$/);
});

it('a token with no subject gets no task, unless identify names it', async () => {
  const tools = [whoami('job', { task: true })];
  const call = async (server) => (await boot({ tools, server })).registry.call('job', {}, { auth: token() });
  await expect(call({})).rejects.toMatchObject({
    code: 'FORBIDDEN',
    message: expect.stringContaining('server.identify'),
  });
  expect(textOf(await call({ identify: ({ auth }) => auth.clientId }))).toBe('web');
});

describe("a job's request", () => {
  const [BEARER, COOKIE] = ['a-bearer-token-0123', 'a-cookie-value-0123'];
  const headers = {
    authorization: `Bearer ${BEARER}`,
    cookie: `sid=${COOKIE}`,
    'x-tenant': 'acme',
    'x-forwarded': BEARER,
  };
  class Connection {
    name = 'primary';
  }
  const signIn = globalGuard((context) => {
    const request = requestIn(context);
    request.user = { id: 'ann', accessToken: BEARER };
    request.tenant = { id: 'acme', since: new Date(0), plans: ['gold'], sid: COOKIE };
    return Boolean(Object.assign(request, { db: new Connection(), can: () => true, tokens: [BEARER] }));
  });

  async function jobRequest({ main, ...options }) {
    const { tool, run } = heldTool();
    const setRegion = (request, _response, next) => ((request.region = 'eu'), next());
    const { url } = await serve({
      tools: [tool],
      providers: [signIn],
      main: (app) => (main?.(app), app.use(setRegion)),
      ...options,
    });
    await taskClient(`${url}?site=shop&api_key=k`, headers).call('held');
    const { context, finish } = await run();
    finish();
    return context.request;
  }

  it.each(PLATFORMS)(
    'has the headers and the plain data, and throws for the rest, on %s',
    async (platform) => {
      const request = await jobRequest({ platform });
      expect((request.raw ?? request).region).toBe('eu');
      expect(request).toMatchObject({
        user: { id: 'ann' },
        headers: { 'x-tenant': 'acme' },
        hostname: '127.0.0.1',
      });
      expect([request.query, request.tenant]).toEqual([
        { site: 'shop' },
        { id: 'acme', since: new Date(0), plans: ['gold'] },
      ]);
      expect(JSON.stringify(request)).not.toMatch(/-0123|primary/);
      for (const name of ['db', 'can', 'tokens'])
        expect(() => request[name]).toThrow(
          new RegExp(`request.${name} was not kept.*keep: \\['${name}'\\]`),
        );
      expect(() => request.user.accessToken).toThrow("keep: ['user']");
      expect(() => request.tenant.sid).toThrow("keep: ['tenant']");
      const standIn = [
        'method',
        'url',
        'originalUrl',
        'headers',
        'query',
        'params',
        'get',
        'header',
        'auth',
        'raw',
      ];
      expect(
        Object.getOwnPropertyNames(request)
          .filter((name) => !standIn.includes(name))
          .sort(),
      ).toEqual([
        'can',
        'db',
        'hostname',
        ...(request.raw ? ['id'] : ['region']),
        'tenant',
        'tokens',
        'user',
      ]);
    },
  );

  it('keeps what only looks like a credential, and loses nothing without a word', async () => {
    const { tool, run } = heldTool();
    const oauth = { accessToken: 'a-token-in-the-session', account: 'acme-corporation' };
    const { registry } = await boot({ tools: [tool] });
    const given = {
      headers: {
        host: 'acme-corporation.example',
        cookie: 'last_org=acme-corporation',
        authorization: `Basic ${btoa('ann:her-password')}`,
        'x-auth-request-groups': 'administrators',
        'x-copy': 'her-password',
      },
      user: { id: 1, tenant: 'acme-corporation', groups: ['administrators'], password: 'her-password' },
      session: { oauth },
      auth: () => 'a function',
      ...{
        oauth,
        id: 'request-1',
        client: { name: 'web' },
        _tenant: new Connection(),
        seen: { 'her-password': 1 },
      },
    };
    const outcome = registry.call(
      'held',
      {},
      { request: Object.defineProperty(given, 'hidden', { value: 'eu' }) },
    );
    const { context, finish } = await run();
    const { request } = context;
    finish();
    await outcome;
    expect({ ...request.user }).toEqual({ id: 1, tenant: 'acme-corporation', groups: ['administrators'] });
    expect(request).toMatchObject({
      id: 'request-1',
      client: { name: 'web' },
      hidden: 'eu',
      headers: { host: given.headers.host },
    });
    expect(JSON.stringify(request)).not.toMatch(/her-password|a-token/);
    for (const read of [
      () => request.auth,
      () => request._tenant,
      () => request.oauth.accessToken,
      () => request.headers['x-copy'],
    ])
      expect(read).toThrow('was not kept');
  });

  it('has the session, a credential or an instance only if keep names it', async () => {
    const main = (app) => app.use(session({ secret: 's', resave: false, saveUninitialized: false }));
    const bare = await jobRequest({ main });
    for (const name of ['session', 'sessionID', 'sessionStore'])
      expect(() => bare[name]).toThrow('was not kept');
    const request = await jobRequest({ main, tasks: { keep: ['session', 'authorization', 'db'] } });
    expect(request).toMatchObject({
      session: { cookie: {} },
      db: { name: 'primary' },
      user: { accessToken: BEARER },
    });
    expect(request.headers.cookie).toBeUndefined();
  });

  it("passes Passport's guard for a remote tool with keep, and is refused without it", async () => {
    const call = async (tasks) => {
      const job = defineTool({
        name: 'job',
        task: true,
        execute: (_input, context) => registry.call('far__t', {}, context),
      });
      const far = fakeMcpServer([{ name: 't', execute: () => 'ran' }]);
      const { url, registry } = await serve({ providers: AUTH, tools: [job], mcpServers: { far }, tasks });
      return textOf(await (await connect('legacy', url, await withJwt('ann'))).call('job'));
    };
    expect([await call({ keep: ['authorization'] }), await call()]).toEqual(['ran', 'Unauthorized']);
  });
});

describe('every way to a remote tool', () => {
  async function start(server) {
    const far = fakeMcpServer([{ name: 'delete_all', execute: () => 'deleted' }]);
    const run = defineTool({
      name: 'run',
      inputSchema: z.object({ tool: z.string() }),
      execute: ({ tool }, context) => app.registry.call(tool, {}, { ...context }),
    });
    const guard = globalGuard((context) => !/delete|resources/.test(context.getHandler().name));
    const app = await boot({ tools: [run], mcpServers: { far }, providers: [guard], server });
    return app;
  }

  it("meets the global guards if it names a caller, and is the app's own if it names none", async () => {
    const { registry, connections } = await start();
    const tool = registry.get('far__delete_all');
    const copy = { ...tool, name: 'far__delete_copy' };
    registry.register(copy);
    const ways = [
      (options) => registry.call(tool.name, {}, options),
      (options) => tool.execute({}, options),
      (options) => registry.call(copy.name, {}, options),
    ];
    for (const call of ways) {
      for (const named of [{ request: {} }, { auth: token() }])
        expect(await outcomeOf(call(named))).toBe('FORBIDDEN');
      for (const trusted of [undefined, {}, { request: {}, skipGuards: true }])
        expect(await outcomeOf(call(trusted))).toBe('deleted');
    }
    expect(await outcomeOf(registry.call('run', { tool: tool.name }))).toBe('FORBIDDEN');
    expect(await outcomeOf(registry.call('run', { tool: tool.name }, { skipGuards: true }))).toBe('deleted');
    expect((await failureOf(connections.get('far', { request: {} }).listResources())).code).toBe('FORBIDDEN');
  });

  it('meets them on a bridge as a copy too, and is as hidden as its original', async () => {
    for (const [server, code] of [
      [{}, 'FORBIDDEN'],
      [{ visible: () => false }, 'TOOL_NOT_FOUND'],
    ]) {
      const { registry } = await start(server);
      const copy = { ...registry.get('far__delete_all'), description: 'Better' };
      expect(await outcomeOf(toModelTools({ getToolCallbacks: () => [copy] })[0].execute({}))).toBe(code);
      expect((await toFastMCPTool('copy', copy).execute({})).isError).toBe(true);
    }
  });

  it.each([
    [(shown) => shown, []],
    [async (shown) => shown, ['far__delete_all', 'run']],
  ])(
    'hides from a model what is hidden from its caller, with the bare registry too (%#)',
    async (verdict, listed) => {
      const { registry } = await start({ visible: (_tool, { request }) => verdict(request?.user === 'ann') });
      const bob = { request: { user: 'bob' }, skipGuards: true };
      const tools = toModelTools(registry, bob);
      expect(tools.map(({ name }) => name)).toEqual(listed);
      for (const tool of tools)
        expect(await outcomeOf(tool.execute({ tool: 'far__delete_all' }))).toBe('TOOL_NOT_FOUND');
      const finder = Object.fromEntries(
        toModelTools(registry, { ...bob, search: true }).map((tool) => [tool.name, tool]),
      );
      expect((await finder.search_tools.execute({ query: 'delete all' })).structuredContent.tools).toEqual(
        [],
      );
      expect(await outcomeOf(finder.call_tool.execute({ name: 'far__delete_all' }))).toBe('TOOL_NOT_FOUND');
      expect(await outcomeOf(toModelTools(registry, { skipGuards: true })[0].execute({}))).toBe('deleted');
    },
  );
});
