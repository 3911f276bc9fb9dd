import { AsyncLocalStorage } from 'node:async_hooks';
import { CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import {
  BadRequestException,
  Controller,
  Get,
  Headers,
  Inject,
  Injectable,
  UseGuards,
  Post,
  Req,
  Scope,
  UseInterceptors,
} from '@nestjs/common';
import { APP_INTERCEPTOR, REQUEST } from '@nestjs/core';
import { context as traceContext, createContextKey } from '@opentelemetry/api';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import {
  defineTool,
  EnableTool,
  getToolContext,
  Prompt,
  Resource,
  ResourceList,
  ResourceTemplate,
  RouteTool,
  Tool,
  ToolRegistry,
} from 'nestjs-mcp-tools';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { catchError, map, of } from 'rxjs';
import { PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { CLIENTS, connect, post, requestOf, textOf } from '../support/clients.js';
import { around, globalInterceptor, requestIn } from '../support/enhancers.js';
import { ACCEPT } from '../support/questions.js';
import { never } from '../support/waiting.js';

const DECLINED = { isError: true, content: [{ type: 'text', text: 'card declined' }] };

@EnableTool()
class Shop {
  @Tool() method() {
    return 'ok';
  }
  @Resource({ uri: 'shop://terms' }) terms() {
    return 'terms';
  }
  @ResourceTemplate({ uriTemplate: 'shop://orders/{id}' }) order() {
    return 'order';
  }
  @ResourceList({ uriTemplate: 'shop://orders/{id}' }) orders() {
    return [];
  }
  @Prompt() greet() {
    return 'Hello';
  }
}

@Controller('shop')
class ShopController {
  @Get() @RouteTool({ name: 'route' }) read() {
    return 'ok';
  }
}

const byHand = (name, execute) => ({ name, inputSchema: { type: 'object' }, execute });

/** Notes what each run of a global interceptor, and of one on the endpoint, was around. */
async function countingApp(options) {
  const [runs, ofEndpoint] = [[], []];
  const note = (list) => (context, next) => (
    list.push(getToolContext(context)?.definition.name ?? 'endpoint'),
    next.handle()
  );
  const app = await serve({
    controllers: [ShopController],
    providers: [Shop, globalInterceptor(note(runs))],
    tools: [
      defineTool({ name: 'asks', execute: (_input, { confirm }) => confirm('Sure?') }),
      defineTool({ name: 'job', task: true, execute: () => 'ok' }),
      defineTool({ name: 'outer', execute: (_input, context) => app.registry.call('method', {}, context) }),
      byHand('by_hand', async () => ({ content: [] })),
    ],
    mcpServers: { far: { ...fakeMcpServer([{ name: 't', execute: () => 'ok' }]), expose: true } },
    endpoints: [
      { decorators: [UseInterceptors({ intercept: note(ofEndpoint) })] },
      { path: 'find', search: true },
    ],
    ...options,
  });
  const runsOf = async (request) => {
    runs.length = ofEndpoint.length = 0;
    expect((await request()).isError).toBeFalsy();
    return [...runs];
  };
  return { ...app, runsOf, ofEndpoint };
}

describe.each(PLATFORMS)('a global interceptor on %s', (platform) => {
  it.each(['legacy', 'modern'])('runs once for each call of a %s client', async (era) => {
    const { url, origin, runsOf, ofEndpoint } = await countingApp({ platform });
    const client = await connect(era, url, { onElicit: () => ACCEPT });
    const finder = await connect(era, `${origin}/find`);
    await Promise.all([client.listTools(), finder.listTools()]);
    for (const name of ['method', 'route', 'asks', 'job', 'by_hand'])
      expect(await runsOf(() => client.call(name))).toEqual([name]);
    expect(ofEndpoint).toEqual(['endpoint']);
    expect(await runsOf(() => client.call('outer'))).toEqual(['outer', 'method']);
    expect(await runsOf(() => finder.call('call_tool', { name: 'route' }))).toEqual(['route']);
    expect(await runsOf(() => client.readResource({ uri: 'shop://terms' }))).toEqual(['terms']);
    expect(await runsOf(() => client.listResources())).toEqual(['orders']);
    expect(await runsOf(() => client.getPrompt({ name: 'greet' }))).toEqual(['greet']);

    for (const request of [() => client.listPrompts(), () => client.call('far__t')]) {
      expect(await runsOf(request)).toEqual(['endpoint']);
      expect(ofEndpoint).toEqual(['endpoint']);
    }
    expect(await runsOf(() => finder.call('call_tool', { name: 'far__t' }))).toEqual(['endpoint']);
  });

  it('runs once for each call of a batch, a remote one too', async () => {
    const { url, runsOf } = await countingApp({ platform });
    const body = ['method', 'far__t'].map(
      (name, id) => requestOf('legacy', 'tools/call', { name }, { id }).body,
    );
    expect((await runsOf(() => post(url, { body }))).sort()).toEqual(['far__t', 'method']);
  });

  it('runs for a hidden name as for an unknown one, and for a list that a cancellation comes with', async () => {
    const { url, runsOf } = await countingApp({
      platform,
      server: { visible: ({ name }) => !['method', 'greet'].includes(name) },
    });
    const list = requestOf('legacy', 'tools/list').body;
    for (const request of [
      ...['method', 'unknown'].map((name) => requestOf('modern', 'tools/call', { name })),
      ...['greet', 'unknown'].map((name) => requestOf('modern', 'prompts/get', { name })),
      { body: [list, { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 9 } }] },
    ])
      expect(await runsOf(() => post(url, request))).toEqual(['endpoint']);
    expect(await runsOf(() => post(url, requestOf('modern', 'tools/call', { name: 'route' })))).toEqual([
      'route',
    ]);
  });

  it('runs once if it is request-scoped, and not at all for a local tool if it is skipped', async () => {
    const runs = [];
    @Injectable({ scope: Scope.REQUEST })
    class Scoped {
      intercept = (_context, next) => (runs.push('scoped'), next.handle());
    }
    class Skipped {
      intercept = (_context, next) => (runs.push('skipped'), next.handle());
    }
    const { url } = await serve({
      platform,
      controllers: [ShopController],
      providers: [Shop, ...[Scoped, Skipped].map((useClass) => ({ provide: APP_INTERCEPTOR, useClass }))],
      skipInterceptors: [Skipped],
    });
    for (const [name, expected] of [
      ['method', ['scoped']],
      ['route', ['skipped', 'scoped']],
    ]) {
      expect(textOf((await post(url, requestOf('modern', 'tools/call', { name }))).message.result)).toBe(
        'ok',
      );
      expect(runs.splice(0)).toEqual(expected);
    }
  });
});

describe('a global transaction with a pool of one connection', () => {
  async function bank() {
    const [committed, open] = [[], new AsyncLocalStorage()];
    let free = Promise.resolve();
    const inTransaction = (work) => {
      if (open.getStore()) return work();
      const rows = [];
      const done = free.then(() => open.run(rows, work)).then((value) => (committed.push(...rows), value));
      free = done.catch(() => {});
      return done;
    };
    const debit = () => open.getStore().push('debit');
    const fail = () => (debit(), Promise.reject(new BadRequestException('No such account')));
    @Controller('bank')
    class BankController {
      @Post() @RouteTool({ name: 'route' }) transfer() {
        return fail();
      }
    }
    const app = await serve({
      controllers: [BankController],
      providers: [globalInterceptor(around(inTransaction))],
      tools: [
        defineTool({ name: 'throws', execute: fail }),
        defineTool({ name: 'reports', execute: () => (debit(), DECLINED) }),
        byHand('by_hand', fail),
        defineTool({
          name: 'asks',
          execute: async (_input, { confirm }) => (await confirm('Sure?')) && debit(),
        }),
      ],
    });
    return { ...app, committed };
  }

  it.each(CLIENTS)(
    "keeps no write of a %s client's failed calls, and takes an answer while it is open",
    async (kind) => {
      const { url, committed } = await bank();
      const client = await connect(kind, url, { onElicit: () => ACCEPT });
      const failing = ['route', 'throws', 'reports', 'by_hand'].flatMap((name) => [name, name]);
      const results = await Promise.all(failing.map((name) => client.call(name)));
      expect(results.map(({ isError }) => isError)).toEqual(failing.map(() => true));
      expect(committed).toEqual([]);
      await client.call('asks');
      expect(committed).toEqual(['debit']);
    },
  );
});

it.each([
  ['wraps a value', map((data) => ({ success: true, data }))],
  ['wraps an error too', catchError(() => of({ success: false }))],
  ['replaces an error', catchError(() => Promise.reject(new BadRequestException()))],
])('an isError result stays that error under an interceptor that %s', async (_what, operator) => {
  const { url } = await serve({
    tools: [defineTool({ name: 'charge', execute: () => DECLINED })],
    providers: [globalInterceptor((_context, next) => next.handle().pipe(operator))],
  });
  expect(await (await connect('modern', url)).call('charge')).toMatchObject(DECLINED);
});

describe("a route's async context", () => {
  const storage = new AsyncLocalStorage();
  const TRACE = createContextKey('test');

  @Controller('context')
  class ContextController {
    constructor(private readonly registry: ToolRegistry) {}

    @Get('now') @RouteTool({ name: 'now' }) now() {
      return { store: storage.getStore() ?? 'clean', trace: traceContext.active().getValue(TRACE) };
    }
    @Get('job') @RouteTool({ name: 'job', task: true }) async job() {
      return { ...this.now(), inner: textOf(await this.registry.call('inner')) };
    }
  }

  it("is clean for a client and a job, but for the trace, and is the caller's for the app's own code", async () => {
    new NodeTracerProvider().register();
    afterTest(() => traceContext.disable());
    const { url, registry } = await serve({
      controllers: [ContextController],
      tools: [defineTool({ name: 'inner', task: true, execute: () => 'ran' })],
      middleware: [(_call, next) => storage.run(storage.getStore() ?? 'of the job', next)],
      tasks: { keep: [], concurrency: 1 },
      main: (app) =>
        app.use('/mcp', (_request, _response, next) =>
          traceContext.with(traceContext.active().setValue(TRACE, 'trace'), () =>
            storage.run('of the endpoint', next),
          ),
        ),
    });
    const client = await connect('legacy', url);
    expect((await client.call('now')).structuredContent).toEqual({ store: 'clean', trace: 'trace' });
    // The only place is taken, so the inner task can run only as a part of this job.
    expect((await client.call('job')).structuredContent).toMatchObject({ store: 'clean', inner: 'ran' });
    expect((await storage.run('own', () => registry.call('now'))).structuredContent).toEqual({
      store: 'own',
    });
  });

  it('is pointed to in the log when a call times out before it has reached its route', async () => {
    const { url, log } = await serve({
      controllers: [ShopController],
      limits: { timeoutMs: 50 },
      main: (app) => app.use('/shop', never),
    });
    expect(textOf(await (await connect('modern', url)).call('route'))).toContain('timed out');
    expect(log.text()).toMatch(/before its request had reached the route.*exclude\('mcp'\)/);
  });
});

describe('a cache that keys by URL', () => {
  @Injectable()
  class PerUserCache extends CacheInterceptor {
    trackBy(context) {
      return `${requestIn(context).headers.user}:${super.trackBy(context)}`;
    }
  }
  @Injectable()
  class PerToolCache extends CacheInterceptor {
    trackBy(context) {
      return getToolContext(context)?.definition.name;
    }
  }

  it.each([
    [CacheInterceptor, ['balance 1', 'weather 2', 'balance 3', 'weather 4']],
    [PerUserCache, ['balance 1', 'weather 2', 'balance 3', 'weather 4']],
    [PerToolCache, ['balance 1', 'weather 2', 'balance 1', 'weather 2']],
  ])(
    'does not apply to the tools of a class, and one that keys by tool does: %p',
    async (Cache, expected) => {
      let runs = 0;
      @EnableTool()
      @UseInterceptors(Cache)
      class Tools {
        @Tool() balance() {
          return `balance ${++runs}`;
        }
        @Tool() weather() {
          return `weather ${++runs}`;
        }
      }
      @Controller('agent')
      class Agent {
        constructor(private readonly registry: ToolRegistry) {}

        @Get() async run(@Req() request) {
          const mine = await this.registry.for({ request });
          return [textOf(await mine.call('balance')), textOf(await mine.call('weather'))];
        }
      }
      const modules = [CacheModule.register({ isGlobal: true })];
      const { origin } = await serve({ modules, providers: [Tools], controllers: [Agent] });
      const run = async () => (await fetch(`${origin}/agent`, { headers: { user: 'ann' } })).json();
      expect([...(await run()), ...(await run())]).toEqual(expected);
    },
  );
});

describe.each(PLATFORMS)('an Idempotency-Key on %s', (platform) => {
  @Controller()
  class PayController {
    constructor(private readonly registry: ToolRegistry) {}

    @Post('pay') @RouteTool({ name: 'route' }) pay(@Headers('idempotency-key') key) {
      return key;
    }
    @Post('agent') async agent(@Req() request) {
      const names = ['route', 'route', 'plain', 'plain', 'job'];
      return (await Promise.all(names.map((name) => this.registry.call(name, {}, { request })))).map(textOf);
    }
  }
  const execute = (_input, { request }) => request.headers['idempotency-key'];
  const start = () =>
    serve({
      platform,
      controllers: [PayController],
      tools: [defineTool({ name: 'plain', execute }), defineTool({ name: 'job', task: true, execute })],
    });
  const headers = { 'idempotency-key': 'first' };

  it("reaches a client's call as it was sent", async () => {
    const client = await connect('modern', (await start()).url, { headers });
    for (const name of ['route', 'plain', 'job']) expect(textOf(await client.call(name))).toBe('first');
  });

  it('becomes another for each call that the app makes for a request, and the same again for a retry', async () => {
    const { origin } = await start();
    const keysFor = async (sent) =>
      (await fetch(`${origin}/agent`, { method: 'POST', headers: sent })).json();
    const keys = await keysFor(headers);
    expect(await keysFor(headers)).toEqual(keys);
    expect(new Set(['first', ...keys, ...(await keysFor({ 'idempotency-key': 'second' }))]).size).toBe(11);
    for (const key of keys)
      expect(key).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-8[\da-f]{3}-[\da-f]{12}$/);
  });

  it('stays on REQUEST after a check, which has none', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class KeyGuard {
      constructor(@Inject(REQUEST) readonly request) {}
      canActivate = () => true;
    }
    @EnableTool()
    @UseGuards(KeyGuard)
    class Tools {
      constructor(@Inject(REQUEST) private readonly request) {}
      @Tool() key() {
        return this.request.headers['idempotency-key'];
      }
    }
    const { url } = await serve({ platform, providers: [Tools], server: { visibilityGuards: [KeyGuard] } });
    expect(textOf(await (await connect('modern', url, { headers })).call('key'))).toBe('first');
  });

  it('becomes another for each call of a batch', async () => {
    const body = [0, 1].map((id) => requestOf('legacy', 'tools/call', { name: 'route' }, { id }).body);
    const { messages } = await post((await start()).url, { body, headers });
    expect(new Set(messages.map(({ result }) => textOf(result))).size).toBe(2);
  });
});
