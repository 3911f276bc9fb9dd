import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequestException } from '@nestjs/common';
import { defineTool, ToolError } from 'nestjs-mcp-tools';
import { PACKAGE_VERSION } from '../../lib/tool/tool-binding.js';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { fixture, freePort, startNode, typescript } from '../support/processes.js';
import { failureOf } from '../support/waiting.js';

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
