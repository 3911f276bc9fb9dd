import {
  Body,
  Controller,
  Delete,
  Get,
  Param,
  Post,
  Res,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { defineTool, EnableTool, getToolContext, RouteTool, Tool } from 'nestjs-mcp-tools';
import { createMcpTestClient, fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { sharedBus } from '../support/bus.js';
import { CLIENTS, connect, ERAS, post, requestOf, textOf } from '../support/clients.js';
import { globalGuard, globalInterceptor, requestIn } from '../support/enhancers.js';
import { ACCEPT, answerTo, callOnce } from '../support/questions.js';
import { scriptedRemote } from '../support/remotes.js';
import { SECRET, taskClient } from '../support/tasks.js';
import { throttled, ThrottlerGuard } from '../support/throttler.js';
import { failureOf, never, until } from '../support/waiting.js';

const as = (user) => ({ authorization: `Bearer ${user}` });
const onElicit = () => ACCEPT;
const passOn = (_call, next) => next();

describe.each(PLATFORMS)("a route's own guards on %s", (platform) => {
  async function staffApp({ providers = [], ...options } = {}) {
    const steps = [];
    const bossOnly = {
      canActivate(context) {
        const request = requestIn(context);
        steps.push(`guard ${getToolContext(context).isCheck} ${request.headers['idempotency-key']}`);
        request.user = { id: request.headers.authorization?.slice(7).split('.')[0] };
        return request.user.id === 'boss';
      },
    };
    const confirm = ({ id }, { callerId }) => (
      steps.push('confirm'),
      `${callerId}: dismiss ${id}, who earns 98765?`
    );
    @Controller('staff')
    @UseGuards(bossOnly)
    @UseInterceptors({ intercept: (_context, next) => (steps.push('interceptor'), next.handle()) })
    class StaffController {
      @Delete(':id') @RouteTool({ name: 'dismiss', confirm }) dismiss(
        @Param('id') id: string,
        @Res() response,
      ) {
        steps.push('handler');
        response.send(`dismissed ${id}`);
      }
      @Get('pay') @RouteTool({ name: 'pay' }) pay() {
        return 98765;
      }
      @Post('report') @RouteTool({ name: 'report', task: true }) report() {
        return steps.push('job') && 'report';
      }
    }
    const tasks = { keep: ['authorization'] };
    const app = await serve({ platform, controllers: [StaffController], providers, tasks, ...options });
    const events = [];
    app.registry.calls$.subscribe((event) => events.push(event));
    return { ...app, steps, events };
  }

  it.each([[[]], [[globalInterceptor((_context, next) => next.handle())]]])(
    'come before a question, and run again for the answer and the entry (%#)',
    async (providers) => {
      const { url, steps, log } = await staffApp({ providers });
      for (const era of ERAS) {
        const questions = [];
        const answer = ({ message }) => (questions.push(message), ACCEPT);
        const stranger = await connect(era, url, { onElicit: answer });
        expect(textOf(await stranger.call('dismiss', { id: '7' }))).toBe('403 Forbidden: Forbidden resource');
        expect([steps.splice(0), questions]).toEqual([['guard true undefined'], []]);

        const boss = await connect(era, url, {
          headers: { ...as('boss'), 'idempotency-key': 'k' },
          onElicit: answer,
        });
        expect(textOf(await boss.call('dismiss', { id: '7' }))).toBe('dismissed 7');
        expect(questions).toEqual(['boss: dismiss 7, who earns 98765?']);
        const check = 'guard true undefined';
        expect(steps.splice(0)).toEqual([check, 'confirm', check, 'guard false k', 'interceptor', 'handler']);
      }
      expect(log.text()).not.toMatch(/^error/m);
    },
  );

  it('run once for a call that has no earlier step, and name the user of its event', async () => {
    const { url, steps, events } = await staffApp();
    for (const user of ['boss', 'intern'])
      await (await connect('modern', url, { headers: as(user) })).call('pay');
    expect(steps).toEqual(['guard false undefined', 'interceptor', 'guard false undefined']);
    expect(events).toMatchObject([
      { callerId: 'boss', outcome: 'ok', request: { user: { id: 'boss' }, method: 'POST' } },
      { callerId: 'intern', outcome: 'FORBIDDEN', request: { user: { id: 'intern' } } },
    ]);
  });

  it("come before tool middleware, which sees the route's user", async () => {
    const seen = [];
    const cached = ({ request, callerId }) => (seen.push([request.user.id, callerId]), { content: [] });
    const { url } = await staffApp({ middleware: [cached] });
    expect((await (await connect('modern', url)).call('pay')).isError).toBe(true);
    expect((await (await connect('modern', url, { headers: as('boss') })).call('pay')).isError).toBeFalsy();
    expect(seen).toEqual([['boss', 'boss']]);
  });

  it("come before the queue, and name the task's owner", async () => {
    const { url, steps } = await staffApp();
    expect(await taskClient(url, as('intern')).call('report')).toMatchObject({ isError: true });
    const task = await taskClient(url, as('boss.first')).call('report');
    expect(textOf((await taskClient(url, as('boss.renewed')).ended(task)).result)).toBe('report');
    expect(await taskClient(url, as('intern')).get(task)).toBeUndefined();
    expect(steps.filter((step) => step === 'job')).toHaveLength(1);
  });

  it('are asked without running a handler that its constructor has bound', async () => {
    let runs = 0;
    @Controller('bound')
    class BoundController {
      constructor() {
        const { wipe } = this;
        this.wipe = wipe.bind(this);
        for (const key of Reflect.getMetadataKeys(wipe).filter((one) => !/interceptors/.test(one)))
          Reflect.defineMetadata(key, Reflect.getMetadata(key, wipe), this.wipe);
      }
      @Post() @RouteTool({ name: 'wipe', confirm: true }) wipe() {
        return ++runs;
      }
    }
    const { registry } = await serve({ platform, controllers: [BoundController] });
    await expect(registry.call('wipe', {}, { onElicit: () => ({ action: 'decline' }) })).rejects.toThrow(
      'declined',
    );
    expect([runs, textOf(await registry.call('wipe', {}, { onElicit }))]).toEqual([0, '1']);
  });

  it('are asked past a middleware that holds something until the end, and insists on an Idempotency-Key', async () => {
    const [held, keys] = [new Set(), []];
    const strict = (request, response, next) => {
      const { end } = response;
      held.add(response);
      response.end = (...given) => (held.delete(response), end.apply(response, given));
      keys.push(request.headers['idempotency-key']);
      if (keys.at(-1)) return next();
      response.statusCode = 400;
      response.end();
    };
    const { url } = await staffApp({ middleware: [passOn], main: (app) => app.use('/staff', strict) });
    const client = await connect('modern', url, { headers: { ...as('boss'), 'idempotency-key': 'k' } });
    expect(textOf(await client.call('pay'))).toBe('98765');
    expect([keys, held.size]).toEqual([[undefined, expect.stringMatching(/^.{36}$/), 'k'], 0]);
  });

  it("come before what the tool's own schema has to say", async () => {
    const inputSchema = z.object({ email: z.string().refine(() => false, 'has an account') });
    @Controller('users')
    @UseGuards({ canActivate: (context) => requestIn(context).headers.authorization === 'Bearer boss' })
    class UsersController {
      @Post() @RouteTool({ name: 'invite', inputSchema }) invite() {}
    }
    const { registry } = await serve({ platform, controllers: [UsersController] });
    const invite = (user) => registry.call('invite', { email: 'a' }, { request: { headers: as(user) } });
    await expect(invite('intern')).rejects.toThrow(/^403/);
    await expect(invite('boss')).rejects.toThrow('has an account');
  });

  it('are asked with arguments that tool middleware has yet to complete', async () => {
    @Controller('notes')
    class NotesController {
      @Post() @RouteTool({ name: 'note', inputSchema: z.object({ text: z.string() }) }) add(@Body() body) {
        return body.text;
      }
    }
    const middleware = [(_call, next) => next({ text: 'filled in' })];
    const { registry } = await serve({ platform, controllers: [NotesController], middleware });
    expect(textOf(await registry.call('note'))).toBe('filled in');
  });
});

describe.each([[[]], [[passOn]]])("a guard's refusal is an error (%#)", (middleware) => {
  const responseIn = (context) => context.switchToHttp().getResponse();
  const toLogin = { catch: (_error, host) => responseIn(host).status(200).send('<h1>Sign in</h1>') };

  it.each([
    ['redirects', [UseGuards({ canActivate: (context) => (responseIn(context).redirect('/login'), false) })]],
    [
      'redirects and never returns',
      [UseGuards({ canActivate: (context) => (responseIn(context).redirect('/login'), never()) })],
    ],
    [
      'answers and returns true',
      [UseGuards({ canActivate: (context) => (responseIn(context).send('No'), true) })],
    ],
    ['has a filter that sends a page', [UseGuards({ canActivate: () => false }), UseFilters(toLogin)]],
  ])('if it %s', async (_what, [guard, filter = () => {}]) => {
    let runs = 0;
    @EnableTool()
    @Controller('secret')
    class Secrets {
      @Get() @RouteTool({ name: 'route' }) @guard @filter route() {
        return ++runs;
      }
      @Tool() @guard @filter method() {
        return ++runs;
      }
    }
    const { registry } = await serve({ controllers: [Secrets], middleware });
    for (const name of ['route', 'method'])
      expect(await failureOf(registry.call(name, {}, { request: { headers: {} } }))).toMatchObject({
        code: 'FORBIDDEN',
      });
    expect(runs).toBe(0);
  });
});

describe('a guard sees the values that the tool will get', () => {
  const inputSchema = z
    .object({ force: z.boolean(), where: z.object({ tenant: z.string() }), ids: z.array(z.number()) })
    .partial();
  const canActivate = (context) => {
    const { force, where, ids } = getToolContext(context)?.arguments ?? {};
    return force !== true && where?.tenant !== 'other' && !ids?.includes(10);
  };
  const AS_TEXT = [{ force: 'true' }, { where: '{"tenant":"other"}' }, { ids: ['10'] }, { ids: '["10"]' }];

  it.each(['function', 'method', 'route', 'listed_route', 'far__remote', 'job'])(
    'for the tool %s',
    async (name) => {
      const ran = [];
      const execute = (input) => ran.push(input);
      @EnableTool()
      @Controller('rows')
      class Rows {
        @Tool() method(force: boolean) {
          return execute({ force });
        }
        @Post() @RouteTool({ name: 'route', inputSchema }) route(@Body() body) {
          return execute(body);
        }
        @Post('listed') @RouteTool({ name: 'listed_route' }) listed(@Body('force') force: boolean) {
          return execute({ force });
        }
      }
      const { url, registry } = await serve({
        controllers: [Rows],
        providers: [globalGuard(canActivate)],
        tools: [
          defineTool({ name: 'function', inputSchema, execute }),
          defineTool({ name: 'job', task: true, inputSchema, execute }),
        ],
        mcpServers: { far: { ...fakeMcpServer([{ name: 'remote', inputSchema, execute }]), expose: true } },
      });
      const sent = [];
      registry.calls$.subscribe((event) => sent.push(event.arguments));
      const client = await connect('modern', url);
      const refused = /method|listed/.test(name) ? AS_TEXT.slice(0, 1) : AS_TEXT;
      for (const args of refused)
        expect(textOf(await client.call(name, args))).toContain('Forbidden resource');
      expect(sent).toEqual(refused);
      await client.call(name, { force: 'false' });
      expect(ran).toEqual([{ force: false }]);
    },
  );
});

describe('a user who loses access while a question is open', () => {
  async function app() {
    const ran = [];
    const state = { hasLeft: false };
    const asks = async (_input, { confirm }) => ran.push(await confirm('Sure?').catch(() => 'caught'));
    @Controller('wipe')
    class WipeController {
      @Post() @RouteTool({ name: 'route', confirm: true }) wipe() {
        return ran.push(true);
      }
    }
    const served = await serve({
      controllers: [WipeController],
      providers: [globalGuard((context) => !getToolContext(context) || !state.hasLeft)],
      tools: [
        defineTool({ name: 'option', confirm: true, execute: () => ran.push(true) }),
        defineTool({ name: 'context', execute: asks }),
        defineTool({ name: 'job', task: true, execute: asks }),
      ],
    });
    const leave = () => ((state.hasLeft = true), ACCEPT);
    return { ...served, ran, state, leave };
  }

  it.each([...CLIENTS, 'test client', 'own code'])('cannot go on by saying yes through %s', async (exit) => {
    const { url, app: nest, registry, ran, state, leave } = await app();
    const request = { headers: {}, user: { id: 'ann' } };
    const viaTestClient = async (name) =>
      (await createMcpTestClient(nest, { protocol: 'legacy', request, onElicit: leave })).callTool({ name });
    const call =
      {
        'own code': (name) =>
          registry.call(name, {}, { request, onElicit: leave }).then(textOf, ({ message }) => message),
        'test client': (name) => viaTestClient(name).then(textOf),
      }[exit] ?? (async (name) => textOf(await (await connect(exit, url, { onElicit: leave })).call(name)));
    for (const name of ['option', 'context', 'route', 'job']) {
      state.hasLeft = false;
      expect([name, await call(name)]).toEqual([name, expect.stringContaining('Forbidden resource')]);
    }
    expect(ran).not.toContain(true);
  });

  it.each(['tasks/update', 'legacy', 'modern'])("cannot answer a job's question through %s", async (way) => {
    const { url, ran, state, leave } = await app();
    const client = taskClient(url);
    const task = await client.call('job');
    const { inputRequests } = await client.when(task, ({ status }) => status === 'input_required');
    const update = () =>
      client.send('tasks/update', {
        taskId: task.taskId,
        inputResponses: { [Object.keys(inputRequests)[0]]: ACCEPT },
      });
    const refusal =
      way === 'tasks/update'
        ? leave() && (await update()).error.message
        : textOf(
            await (await connect(way, url, { onElicit: leave })).call('task_status', { taskId: task.taskId }),
          );
    expect([refusal, ran, (await client.get(task)).status]).toEqual([
      'Forbidden resource',
      [],
      'input_required',
    ]);
    state.hasLeft = false;
    await update();
    await client.ended(task);
    expect(ran).toEqual([true]);
  });

  it.each(ERAS)(
    'cannot answer as a %s client once middleware loads it without its role, for a nested call either',
    async (era) => {
      let role = 'admin';
      @EnableTool()
      class Tools {
        @Tool({ confirm: true })
        @UseGuards({ canActivate: (context) => requestIn(context).user.role === 'admin' })
        wipe() {
          return 'wiped';
        }
      }
      const { url, registry } = await serve({
        providers: [Tools],
        tools: [
          defineTool({ name: 'outer', execute: (_input, context) => registry.call('wipe', {}, context) }),
        ],
        main: (nest) =>
          nest.use((request, _response, next) => ((request.user = { id: 'ann', role }), next())),
      });
      for (const name of ['wipe', 'outer']) {
        role = 'admin';
        expect(textOf(await (await connect(era, url, { onElicit })).call(name))).toBe('wiped');
        const client = await connect(era, url, { onElicit: () => ((role = 'guest'), ACCEPT) });
        expect(textOf(await client.call(name))).toBe('Forbidden resource');
      }
    },
  );

  it.each(ERAS)('cannot answer with a token that has lost the scope, as a %s client', async (era) => {
    let scopes = ['wipe'];
    const { url } = await serve({
      tools: [defineTool({ name: 'wipe', scopes: ['wipe'], confirm: true, execute: () => 'wiped' })],
      main: (nest) =>
        nest.use(
          (request, _response, next) => (
            (request.auth = { token: 't', scopes, extra: { sub: 'ann' } }),
            next()
          ),
        ),
    });
    expect(textOf(await (await connect(era, url, { onElicit })).call('wipe'))).toBe('wiped');
    const client = await connect(era, url, { onElicit: () => ((scopes = []), ACCEPT) });
    expect(textOf(await client.call('wipe'))).toContain('needs an access token with the scope wipe');
  });
});

describe('ThrottlerGuard counts a call once', () => {
  @Controller('vault')
  class VaultController {
    @Post(':code')
    @RouteTool({ name: 'open', confirm: true })
    @UseGuards({ canActivate: (context) => requestIn(context).params.code === 'right' })
    open() {
      return 'ran';
    }
    @Post() @RouteTool({ name: 'route_job', task: true, confirm: true }) job() {
      return 'ran';
    }
  }
  const tools = [
    defineTool({ name: 'asks', confirm: true, execute: () => 'ran' }),
    defineTool({
      name: 'job',
      task: true,
      execute: async (_input, { confirm }) => (await confirm('Sure?')) && 'ran',
    }),
  ];
  const vault = (limit, options) =>
    serve(throttled(limit, { controllers: [VaultController], tools, tasks: { keep: [] }, ...options }));

  it.each(PLATFORMS.flatMap((platform) => ERAS.map((era) => [era, platform])))(
    'for a %s client on %s',
    async (era, platform) => {
      const { url } = await vault(1, { platform, server: { visibilityGuards: [ThrottlerGuard] } });
      const client = await connect(era, url, { onElicit });
      expect(await client.names()).toEqual(expect.arrayContaining(['asks', 'open', 'job', 'route_job']));
      for (const name of ['asks', 'open', 'job', 'route_job']) {
        const args = name === 'open' ? { code: 'right' } : {};
        expect([name, textOf(await client.call(name, args))]).toEqual([name, 'ran']);
        expect(textOf(await client.call(name, args))).toContain('Too Many Requests');
      }
    },
  );

  it("at the look ahead, so that a route's guard cannot be tried without limit", async () => {
    const client = await connect('modern', (await vault(3)).url, { onElicit });
    const statuses = [];
    for (let guess = 0; guess < 10; guess++)
      statuses.push(textOf(await client.call('open', { code: `c${guess}` })).slice(0, 3));
    expect(statuses).toEqual([...Array(3).fill('403'), ...Array(7).fill('429')]);
  });

  it('and no poll, where only the guards of the tool name the user', async () => {
    const signIn = globalGuard(
      (context) => !getToolContext(context) || Boolean((requestIn(context).user = { id: 'ann' })),
    );
    const { url } = await vault(1, {
      providers: [signIn],
      tools: [defineTool({ name: 'job', task: true, execute: () => 'ran' })],
    });
    const client = taskClient(url, as('ann'));
    const task = await client.call('job');
    await client.ended(task);
    for (let poll = 0; poll < 3; poll++) expect((await client.get(task)).status).toBe('completed');
  });

  it('when its answer reaches another replica, whose own limit is used up', async () => {
    const server = { bus: sharedBus(), stateSecret: SECRET };
    const [a, b] = [await vault(1, { server }), await vault(1, { server })];
    await callOnce(b.url, 'asks');
    expect(textOf((await callOnce(b.url, 'asks', answerTo(await callOnce(a.url, 'asks')))).result)).toBe(
      'ran',
    );
  });

  it("while the endpoint's own bucket counts every request", async () => {
    const { url } = await vault(2, { endpoints: [{}] });
    const list = async () => (await post(url, requestOf('modern', 'tools/list'))).status;
    expect([await list(), await list(), await list()]).toEqual([200, 200, 429]);
  });
});

describe('a per-user server', () => {
  const isAnn = (context) => requestIn(context).headers.authorization === 'Bearer ann';
  const perUser = { key: ({ request }) => request.headers.authorization, max: 2 };

  it.each([
    ["the entry's guard", { decorators: [UseGuards({ canActivate: isAnn })] }, []],
    ['a rule for all its tools', { tools: { '*': { decorators: [UseGuards({ canActivate: isAnn })] } } }, []],
    ['a global guard', {}, [globalGuard((context) => !getToolContext(context) || isAnn(context))]],
    ["the entry's scopes", { scopes: ['notes'] }, []],
  ])('opens no connection for a caller whom %s refuses', async (_what, rules, providers) => {
    const remote = await scriptedRemote();
    const authOf = (headers) => ({
      token: 't',
      scopes: headers.authorization === 'Bearer ann' ? ['notes'] : [],
    });
    const { url, registry, connections } = await serve({
      providers,
      mcpServers: { notes: { url: remote.url, perUser, expose: true, ...rules } },
      main: (app) =>
        app.use((request, _response, next) => ((request.auth = authOf(request.headers)), next())),
    });
    expect(textOf(await (await connect('modern', url, { headers: as('ann') })).call('notes__t'))).toBe('t');
    for (const era of ERAS) {
      const headers = as(`stranger-${era}`);
      const stranger = await connect(era, url, { headers });
      expect(await stranger.names()).toEqual([]);
      expect((await stranger.call('notes__t')).isError).toBe(true);
      const caller = { request: { headers }, auth: authOf(headers) };
      expect((await registry.for(caller)).list()).toEqual([]);
      expect((await failureOf(registry.call('notes__t', {}, caller))).code).toBe('FORBIDDEN');
    }
    expect([remote.count('initialize'), connections.status().notes.users]).toEqual([1, 1]);
  });

  it('opens none for a call that is throttled, whose guards cannot be tried without limit', async () => {
    const remote = await scriptedRemote();
    let tries = 0;
    const knowsCode = {
      canActivate: (context) => ++tries > 0 && requestIn(context).headers.code === 'right',
    };
    const notes = { url: remote.url, perUser: { key: () => 'ann' }, decorators: [UseGuards(knowsCode)] };
    const { registry } = await boot(throttled(3, { mcpServers: { notes } }));
    for (const code of [...'abcdefghi', 'right'])
      await failureOf(registry.call('notes__t', {}, { request: { headers: { code }, ip: '127.0.0.1' } }));
    expect([tries, remote.count('initialize')]).toEqual([3, 0]);
  });

  it('counts no answer that reaches a replica where the user has no connection yet', async () => {
    const remote = await scriptedRemote();
    const options = {
      server: { bus: sharedBus(), stateSecret: SECRET },
      mcpServers: {
        notes: {
          url: remote.url,
          perUser: { key: () => 'ann', idleMs: 1 },
          expose: true,
          tools: { t: { confirm: true } },
        },
      },
    };
    const [a, b] = [await serve(throttled(1, options)), await serve(throttled(1, options))];
    await callOnce(b.url, 'notes__t');
    await until(() => b.connections.status().notes.users === 0);
    expect(
      textOf((await callOnce(b.url, 'notes__t', answerTo(await callOnce(a.url, 'notes__t')))).result),
    ).toBe('t');
  });

  it('takes the user whom only its own guard names, and counts the first call once', async () => {
    const remote = await scriptedRemote();
    const signIn = { canActivate: (context) => Boolean((requestIn(context).user = { id: 'ann' })) };
    const notes = {
      url: remote.url,
      perUser: { key: ({ request }) => request.user?.id },
      decorators: [UseGuards(signIn)],
    };
    const { registry } = await boot(throttled(1, { mcpServers: { notes } }));
    const call = () => registry.call('notes__t', {}, { request: { headers: {}, ip: '127.0.0.1' } });
    expect(textOf(await call())).toBe('t');
    await expect(call()).rejects.toThrow('Too Many Requests');
  });
});

describe.each(PLATFORMS)('with server.auth on %s', (platform) => {
  const resource = 'http://localhost/mcp';
  async function start(options) {
    const counts = { verified: 0, visible: 0 };
    const verifyAccessToken = async (token) => {
      counts.verified++;
      return {
        token,
        clientId: 'c',
        scopes: [],
        expiresAt: Date.now() / 1000 + 60,
        resource: new URL(resource),
        extra: { sub: token },
      };
    };
    const inputSchema = {
      type: 'object',
      properties: { region: { type: 'string', 'x-mcp-header': 'Region' } },
    };
    const { url } = await serve({
      platform,
      tools: [defineTool({ name: 't', inputSchema, execute: () => 'ran' })],
      server: {
        auth: { issuer: 'http://localhost', resource, verifier: { verifyAccessToken } },
        visible: () => ++counts.visible > 0,
      },
      ...options,
    });
    const call = (user) =>
      post(url, requestOf('modern', 'tools/call', { name: 't', arguments: { region: 'eu' } }), {
        headers: { ...as(user), 'mcp-param-region': 'eu' },
      });
    return { call, counts };
  }

  it('a call has one lookup, also with x-mcp-header', async () => {
    const { call, counts } = await start();
    expect(textOf((await call('ann')).message.result)).toBe('ran');
    expect(counts).toEqual({ verified: 1, visible: 1 });
  });

  it("the endpoint's guards find the token", async () => {
    const guard = { canActivate: (context) => requestIn(context).auth?.extra.sub === 'ann' };
    const { call } = await start({ endpoints: [{ decorators: [UseGuards(guard)] }] });
    expect([(await call('ann')).status, (await call('bob')).status]).toEqual([200, 403]);
  });
});
