import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequestException, Controller, Get, Query, Req } from '@nestjs/common';
import { defineTool, RouteTool, ToolError } from 'nestjs-mcp-tools';
import { PACKAGE_VERSION } from '../../lib/tool/tool-binding.js';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { fixture, freePort, startNode, typescript } from '../support/processes.js';
import { aborted, deferred, failureOf, until } from '../support/waiting.js';

const tool = (name, execute, options) => defineTool({ name, execute, ...options });

describe('a tool that calls another', () => {
  it('does not pass on that it is safe to retry, or that a tool is missing', async () => {
    const down = { url: `http://127.0.0.1:${await freePort()}/mcp`, connectTimeoutMs: 50 };
    const { registry } = await boot({ mcpServers: { down } });
    for (const [inner, code] of [
      ['down__ship', 'UNAVAILABLE'],
      ['nope', 'TOOL_NOT_FOUND'],
    ]) {
      const undo = registry.register(tool('charge', (_input, context) => registry.call(inner, {}, context)));
      expect(await failureOf(registry.call('charge'))).toMatchObject({
        code: 'TOOL_FAILED',
        message: expect.stringMatching(/^Tool "charge" may have done part of its work/),
        cause: { code },
      });
      undo();
    }
  });

  it('keeps a code that it throws itself, and a renamed copy keeps that of its original', async () => {
    const busy = tool('busy', () => Promise.reject(new ToolError('Later', { code: 'UNAVAILABLE' })));
    const { registry } = await boot({ tools: [busy, { ...busy, name: 'alias' }] });
    for (const name of ['busy', 'alias'])
      expect((await failureOf(registry.call(name))).code).toBe('UNAVAILABLE');
  });

  it.each([
    ['reaches the caller, while it rises', false, [1, 2, 3, 4, 5, 6]],
    ['gives way to its own', true, [0.5]],
  ])("has its timeout restarted by the other's progress, which %s", async (_what, ownProgress, expected) => {
    const inner = tool('inner', async (_input, { progress }) => {
      for (let step = 1; step <= 6; step++) await sleep(50).then(() => progress(step));
    });
    const { registry } = await boot({ tools: [inner] });
    const outer = async (_input, context) => {
      if (ownProgress) context.progress(0.5);
      await registry.call('inner', {}, context);
      await registry.call('inner', {}, { ...context });
      return 'done';
    };
    registry.register(tool('outer', outer, { timeoutMs: 500 }));
    const seen = [];
    const result = await registry.call('outer', {}, { onProgress: ({ progress }) => seen.push(progress) });
    expect([textOf(result), seen]).toEqual(['done', expected]);
  });
});

describe('an error that cannot be shown', () => {
  const circle = {};
  circle.self = circle;
  const unreadable = new Proxy({}, { get: (_target, key) => (key === 'then' ? undefined : JSON.parse('{')) });

  it.each([
    ['a 4xx with a circular body', new BadRequestException(circle)],
    ['an object that throws when read', unreadable],
  ])('still settles the call: %s', async (_what, error) => {
    const { registry } = await boot({ tools: [tool('t', () => Promise.reject(error))] });
    expect(await failureOf(registry.call('t'))).toMatchObject({
      code: 'TOOL_FAILED',
      message: expect.stringContaining('Reference'),
    });
  });
});

describe("the package's other build", () => {
  it('makes tools that get the same enhancers, middleware and events', async () => {
    const app = startNode(typescript(fixture('both-builds.ts')));
    expect(await app.exited).toBe(0);
    const same = { text: '[intercepted ran]', steps: ['guard', 'event'] };
    expect(JSON.parse(app.stdout)).toEqual({ esm: same, cjs: same });
  });

  it('is told from another version of the package', () => {
    const manifest = createRequire(import.meta.url).resolve('../../package.json');
    expect(PACKAGE_VERSION).toBe(JSON.parse(readFileSync(manifest, 'utf8')).version);
  });
});

describe.each(PLATFORMS)('calls in calls, on %s', (platform) => {
  /** `outer`, `job` and `route` each call the tool that their argument names, with nothing but their request. */
  async function start() {
    const [signals, depths] = [[], { count: 0 }];
    const nested = (name, request) => (
      depths.count++,
      registry.call(name, { name }, { request }).then(textOf)
    );
    @Controller()
    class Routes {
      @Get('route') @RouteTool({ name: 'route' }) route(@Query('name') name: string, @Req() request) {
        return nested(name, request).catch(({ message }) => message);
      }
    }
    const inputSchema = { type: 'object' };
    const viaRequest = ({ name }, { request }) => nested(name, request);
    const tools = [
      tool('outer', viaRequest, { inputSchema }),
      tool('job', viaRequest, { inputSchema, task: true }),
      tool('context', (input, context) => (depths.count++, registry.call('context', input, context))),
      tool('waits', (_input, { signal }) => (signals.push(signal), aborted(signal))),
    ];
    const { registry, url } = await serve({
      platform,
      tools,
      controllers: [Routes],
      limits: { maxCallDepth: 5 },
    });
    return { client: await connect('modern', url), signals, depths };
  }

  it.each(['context', 'route'])('end at limits.maxCallDepth when %s calls itself', async (name) => {
    const { client, depths } = await start();
    expect(textOf(await client.call(name, { name }))).toMatch(
      /nested in 5 other calls \(limits.maxCallDepth\)/,
    );
    expect(depths.count).toBe(5);
  });

  it.each(['outer', 'job', 'route'])('are aborted with the %s whose request they have', async (name) => {
    const { client, signals } = await start();
    const controller = new AbortController();
    const call = failureOf(client.call(name, { name: 'waits' }, { signal: controller.signal }));
    const signal = await until(() => signals[0]);
    controller.abort();
    await call;
    expect((await aborted(signal)).code).toBe('ABORTED');
  });
});

it('lets a middleware that holds a large result make a call with another', async () => {
  const rows = tool('rows', () => Array.from({ length: 20_000 }, (_, id) => ({ id })));
  let calls = 0;
  const twice = async (call, next) => {
    const result = await next();
    return calls++ === 0 ? registry.call('rows', {}, call) : result;
  };
  const { registry } = await boot({ tools: [rows], middleware: [twice], limits: { maxPendingBytes: 1e6 } });
  expect((await registry.call('rows')).structuredContent).toHaveLength(20_000);
});

it('runs a call whose body the app has frozen', async () => {
  const freeze = (request, _response, next) => (Object.freeze(request.body), next());
  const { url } = await serve({ tools: [tool('t', () => 'ok')], main: (app) => app.use(freeze) });
  expect(textOf(await (await connect('modern', url)).call('t'))).toBe('ok');
});

it('lets a tool clean up with its request after its call has been aborted', async () => {
  const undone = deferred();
  const tools = [
    tool('undo', () => 'undone'),
    tool(
      'work',
      async (_input, { signal, request }) => {
        await aborted(signal);
        undone.resolve(registry.call('undo', {}, { request }));
      },
      { timeoutMs: 20 },
    ),
  ];
  const { registry, url } = await serve({ tools });
  await (await connect('modern', url)).call('work');
  expect(textOf(await undone.promise)).toBe('undone');
});
