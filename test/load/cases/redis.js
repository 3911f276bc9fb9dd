// A real Redis that stops answering with its sockets open.
import assert from 'node:assert/strict';

import { setImmediate } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { McpNotifier } from 'nestjs-mcp-tools';
import { RedisBus } from 'nestjs-mcp-tools/redis';
import { times, until } from '../support/client.js';
import { serveApp } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

export const programs = {
  app(url) {
    const bus = new RedisBus(url);
    const commands = (app) => ({
      async publish({ label, count, bytes = 0, burst = 200 }) {
        for (let index = 0; index < count; index++) {
          bus.publish(`${label} ${index}`.padEnd(bytes));
          if (index % burst === burst - 1) await setImmediate();
        }
      },
      notify: (uri) => app.get(McpNotifier).resourceUpdated(uri),
    });
    return serveApp({ server: { bus, stateSecret: 'a secret that all replicas share' } }, { commands });
  },
};

async function start(lab) {
  const { redis, url } = await startRedis(lab);
  const heard = [];
  const listener = new Redis(url).on('message', (_channel, text) => heard.push(text.trim()));
  lab.afterCase(() => listener.disconnect());
  await listener.subscribe('nestjs-mcp-tools');
  return { redis, heard, app: await lab.start('app', url) };
}

async function burst(lab, count) {
  const { heard, app } = await start(lab);
  await lab.measure(app, async () => {
    await app.ask('publish', { label: 'burst', count });
    await until(() => heard.length >= count);
  });
  assert.deepEqual(
    heard,
    times(count, (index) => `burst ${index}`),
  );
  assert.equal(app.log, '');
}

export const cases = {
  async 'A frozen Redis'(lab) {
    const { redis, heard, app } = await start(lab);
    redis.kill('SIGSTOP');
    const { bytes } = await lab.measure(app, async () => {
      await app.ask('publish', { label: 'large', count: 1000, bytes: 1_000_000, burst: 1 });
      await app.ask('publish', { label: 'small', count: 100_000 });
      await until(() => app.log.includes('Redis is away (it has stopped answering)'));
    });
    assert.ok(bytes < 20 * 1024 * 1024, `${bytes} bytes are held`);

    redis.kill('SIGCONT');
    await until(() => heard.includes('small 99999'));
    assert.deepEqual(
      heard.slice(-1000),
      times(1000, (index) => `small ${99_000 + index}`),
    );
    await app.ask('notify', 'doc://thawed');
    await until(() => heard.some((text) => text.includes('doc://thawed')));

    redis.kill('SIGSTOP');
    await app.ask('publish', { label: 'last', count: 10_000, bytes: 1000 });
    app.child.kill('SIGTERM');
    await app.exited;
  },

  'A burst of 10,000 messages to Redis': (lab) => burst(lab, 10_000),
};

export const growth = { '1,000 messages to other replicas': (lab, scale) => burst(lab, 1000 * scale) };
