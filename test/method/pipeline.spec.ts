import { AsyncLocalStorage } from 'node:async_hooks';
import {
  Body,
  Catch,
  ClassSerializerInterceptor,
  Inject,
  Injectable,
  NotFoundException,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR, APP_PIPE, ContextIdFactory, Reflector, REQUEST } from '@nestjs/core';
import { Exclude, Transform } from 'class-transformer';
import { IsInt, Min } from 'class-validator';
import { defineTool, EnableTool, getToolContext, Tool, ToolParam } from 'nestjs-mcp-tools';
import { map } from 'rxjs';
import { z } from 'zod';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, ERAS, post, requestOf, textOf } from '../support/clients.js';
import { as, AUTH, CurrentUser, Public, Roles } from '../support/existing-app.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { startNode } from '../support/processes.js';
import { deferred, failureOf } from '../support/waiting.js';

const THROTTLED_APP = await precompiledFixture('throttled-app.ts');

@EnableTool()
class AccountTools {
  @Tool() whoAmI(@CurrentUser() user) {
    return user.id;
  }
  @Tool() static whoAmIStatic(@CurrentUser() user) {
    return user.id;
  }
  @Tool() @Roles('admin') wipe() {
    return 'wiped';
  }
  @Tool() @Roles('admin') static wipeStatic() {
    return 'wiped';
  }
  @Tool() @Public() hours() {
    return '9 to 5';
  }
  @Tool() @Public() missing() {
    throw new NotFoundException('No order 7');
  }
}

describe.each(PLATFORMS)('in an existing app on %s', (platform) => {
  const start = (options) => serve({ platform, providers: [...AUTH, AccountTools], ...options });

  it.each(ERAS)('answers 401 to a %s request with no token', async (era) => {
    const { url } = await start();
    expect((await post(url, requestOf(era, 'tools/list'))).status).toBe(401);
  });

  it.each(ERAS)('refuses a %s caller only the tools that need a role', async (era) => {
    const { url } = await start();
    const [user, admin] = [
      await connect(era, url, await as('ann')),
      await connect(era, url, await as('bo', 'admin')),
    ];
    for (const name of ['wipe', 'wipeStatic']) {
      expect(await user.call(name)).toMatchObject({
        isError: true,
        content: [{ text: 'Forbidden resource' }],
      });
      expect(textOf(await admin.call(name))).toBe('wiped');
    }
    for (const name of ['whoAmI', 'whoAmIStatic'])
      expect(textOf(await user.call(name, { user: { id: 'admin' } }))).toBe('ann');
  });

  it('leaves the matter to each tool when the endpoint is public, defineTool included', async () => {
    const { url } = await start({
      endpoints: [{ decorators: [Public()] }],
      tools: [defineTool({ name: 'plain', execute: () => 'ran' })],
    });
    const client = await connect('modern', url);
    expect(textOf(await client.call('hours'))).toBe('9 to 5');
    for (const name of ['whoAmI', 'plain']) expect(textOf(await client.call(name))).toBe('Unauthorized');
  });

  it.each(['sync', 'async'])("makes what a %s filter wrote the tool's error", async (kind) => {
    const write = (error, host) =>
      void host.switchToHttp().getResponse().status(error.getStatus()).json({ oops: error.message });
    @Catch()
    class Filter {
      catch(...args) {
        return kind === 'sync' ? write(...args) : new Promise(setImmediate).then(() => write(...args));
      }
    }
    const { url } = await start({ main: (app) => app.useGlobalFilters(new Filter()) });
    const { status, message } = await post(
      url,
      requestOf('legacy', 'tools/call', { name: 'missing' }),
      await as('ann'),
    );
    expect([status, message.result]).toEqual([
      200,
      { isError: true, content: [{ type: 'text', text: '{"oops":"No order 7"}' }] },
    ]);
  });

  it('applies ClassSerializerInterceptor and ValidationPipe, which transforms once', async () => {
    class User {
      name = 'ann';
      @Exclude() password = 'hunter2';
    }
    class Line {
      @Transform(({ value }) => value * 2) @IsInt() @Min(1) qty: number;
    }
    @EnableTool()
    class Tools {
      @Tool() user() {
        return new User();
      }
      @Tool() add(@Body() line: Line) {
        return line.qty;
      }
    }
    const main = (app) =>
      app
        .useGlobalInterceptors(new ClassSerializerInterceptor(app.get(Reflector)))
        .useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true }));
    const client = await connect('modern', (await serve({ platform, providers: [Tools], main })).url);
    expect(await client.call('user')).toMatchObject({
      content: [{ text: '{"name":"ann"}' }],
      structuredContent: { name: 'ann' },
    });
    expect(textOf(await client.call('add', { qty: 2 }))).toBe('4');
    expect(textOf(await client.call('add', { qty: 0 }))).toMatch(/qty must not be less than 1/);
    expect(textOf(await client.call('add', { qty: 1, extra: 1 }))).toMatch(/extra should not exist/);
  });

  it('names a wrapping interceptor that breaks an outputSchema, and skips it on request', async () => {
    class Envelope {
      intercept(_context, next) {
        return next.handle().pipe(map((data) => ({ data })));
      }
    }
    const options = {
      platform,
      providers: [{ provide: APP_INTERCEPTOR, useClass: Envelope }],
      tools: [
        defineTool({ name: 't', outputSchema: z.object({ id: z.number() }), execute: () => ({ id: 1 }) }),
      ],
    };
    const broken = await serve(options);
    expect((await (await connect('modern', broken.url)).call('t')).isError).toBe(true);
    expect(broken.log.text()).toMatch(/replaced by Envelope.*skipInterceptors/);
    const mended = await serve({ ...options, skipInterceptors: [Envelope] });
    expect((await (await connect('modern', mended.url)).call('t')).structuredContent).toEqual({ id: 1 });
  });

  it('gives each of 50 concurrent users its own request and async context', async () => {
    const storage = new AsyncLocalStorage();
    const everyone = deferred();
    let arrived = 0;
    @EnableTool({ scope: Scope.REQUEST })
    class Scoped {
      constructor(@Inject(REQUEST) private readonly request) {}
      @Tool() async me() {
        if (++arrived === 50) everyone.resolve();
        await everyone.promise;
        return `${this.request.user.id} ${storage.getStore()}`;
      }
    }
    const main = (app) =>
      app.use((request, _response, next) => storage.run(request.headers['x-trace'], next));
    const { url } = await serve({ platform, providers: [...AUTH, Scoped], main });
    await Promise.all(
      Array.from({ length: 50 }, async (_, index) => {
        const headers = { ...(await as(`user${index}`)).headers, 'x-trace': `trace${index}` };
        const { message } = await post(url, requestOf(ERAS[index % 2], 'tools/call', { name: 'me' }), {
          headers,
        });
        expect(textOf(message.result)).toBe(`user${index} trace${index}`);
      }),
    );
  });

  it('counts the calls of each tool with the real throttler', async () => {
    // Jest on Node 20 cannot load the throttler, so this app has a process of its own.
    const [url] = await startNode([THROTTLED_APP, platform]).printed(/http:\S+/);
    const client = await connect('modern', url);
    const answers = [];
    for (const name of ['scarce', 'scarce', 'scarce', 'other']) answers.push(textOf(await client.call(name)));
    expect(answers).toEqual(['ok', 'ok', expect.stringContaining('Too Many Requests'), 'ok']);
  });
});

describe('enhancers', () => {
  it('run in the order of a route', async () => {
    const order = [];
    const guard = (name) => ({
      canActivate: (context) => order.push(`guard ${name} ${getToolContext(context).definition.name}`),
    });
    const interceptor = (name) => ({
      intercept: (_context, next) => (order.push(`interceptor ${name}`), next.handle()),
    });
    const pipe = (name) => ({ transform: (value) => (order.push(`pipe ${name}`), value) });
    const filter = (name) => ({ catch: (_error, host) => host.switchToHttp().getResponse().send(name) });
    @EnableTool()
    @UseGuards(guard('class'))
    @UseInterceptors(interceptor('class'))
    @UsePipes(pipe('class'))
    @UseFilters(filter('class'))
    class Tools {
      @Tool()
      @UseGuards(guard('method'))
      @UseInterceptors(interceptor('method'))
      @UsePipes(pipe('method'))
      @UseFilters(filter('method'))
      t(@ToolParam('a', z.string(), pipe('parameter')) _a) {
        throw new Error('x');
      }
    }
    const globals = [
      [APP_GUARD, guard],
      [APP_INTERCEPTOR, interceptor],
      [APP_PIPE, pipe],
    ].map(([provide, make]) => ({ provide, useValue: make('global') }));
    const { registry } = await boot({ providers: [Tools, ...globals] });
    await expect(registry.call('t', { a: '' })).rejects.toThrow('method');
    const levels = ['global', 'class', 'method'];
    expect(order).toEqual([
      ...levels.map((level) => `guard ${level} t`),
      ...levels.map((level) => `interceptor ${level}`),
      ...[...levels, 'parameter'].map((level) => `pipe ${level}`),
    ]);
  });

  @Injectable()
  class KeyGuard {
    constructor(@Inject('key') private readonly key) {}
    canActivate(context) {
      return context.switchToHttp().getRequest().headers.key === this.key;
    }
  }
  @EnableTool()
  class Vault {
    @Tool() @UseGuards(KeyGuard) open() {
      return 'open';
    }
    @Tool() @UseGuards(KeyGuard) static openStatic() {
      return 'open';
    }
  }

  it.each([
    ['a class', Vault],
    ['useValue', { provide: 'vault', useValue: new Vault() }],
    ['useFactory', { provide: 'vault', useFactory: () => new Vault() }],
  ])('guard %s for callers in the process', async (_form, provider) => {
    const { registry } = await boot({ providers: [provider, { provide: 'key', useValue: 'k' }] });
    for (const name of ['open', 'openStatic']) {
      await expect(registry.call(name, {}, { request: { headers: { key: 'x' } } })).rejects.toMatchObject({
        code: 'FORBIDDEN',
      });
      await expect(registry.get(name).execute()).rejects.toThrow(
        /Pass the caller as \{ request \}, or set \{ skipGuards: true \}/,
      );
      expect(textOf(await registry.call(name, {}, { request: { headers: { key: 'k' } } }))).toBe('open');
      expect(textOf(await registry.call(name, {}, { skipGuards: true }))).toBe('open');
    }
  });

  it('include a request-scoped global guard, whose secrets stay in the log', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Scoped {
      constructor(@Inject(REQUEST) private readonly request) {}
      canActivate() {
        if (this.request.broken) throw new Error('hunter2');
        return this.request.allowed;
      }
    }
    const { registry, log } = await boot({
      providers: [{ provide: APP_GUARD, useClass: Scoped }],
      tools: [defineTool({ name: 't', execute: () => 'ran' })],
    });
    expect(textOf(await registry.call('t', {}, { request: { allowed: true } }))).toBe('ran');
    await expect(registry.call('t', {}, { request: {} })).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect((await failureOf(registry.call('t', {}, { request: { broken: true } }))).message).not.toContain(
      'hunter2',
    );
    expect(log.text()).toContain('hunter2');
  });

  it('keep one durable provider for each tenant', async () => {
    const tenants = new Map();
    ContextIdFactory.apply({
      attach(contextId, { headers: { tenant } }) {
        if (!tenants.has(tenant)) tenants.set(tenant, ContextIdFactory.create());
        return {
          resolve: ({ isTreeDurable }) => (isTreeDurable ? tenants.get(tenant) : contextId),
          payload: { tenant },
        };
      },
    });
    afterTest(() => ContextIdFactory.apply(undefined));
    @EnableTool({ scope: Scope.REQUEST, durable: true })
    class Counter {
      calls = 0;
      constructor(@Inject(REQUEST) private readonly request) {}
      @Tool() count() {
        return `${this.request.tenant}${++this.calls}`;
      }
    }
    const { url } = await serve({ providers: [Counter] });
    const answers = [];
    for (const tenant of 'aba')
      answers.push(
        textOf(
          (await post(url, requestOf('modern', 'tools/call', { name: 'count' }), { headers: { tenant } }))
            .message.result,
        ),
      );
    expect(answers).toEqual(['a1', 'b1', 'a2']);
  });
});
