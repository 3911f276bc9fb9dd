// Gateways whose surroundings restart, or lead back to them.
import assert from 'node:assert/strict';
import { request as forward } from 'node:http';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, McpConnections, ToolRegistry } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { ask, call, times, until } from '../support/client.js';
import { serveApp, serveHttp } from '../support/programs.js';

export const programs = {
  app(mcpServers) {
    const runs = [];
    let release;
    const tools = [
      defineTool({
        name: 'work',
        inputSchema: z.object({ id: z.number() }),
        execute: ({ id }) => (runs.push(id), 'done'),
      }),
      defineTool({ name: 'hold', execute: () => new Promise((resolve) => (release = resolve)) }),
    ];
    const commands = (app) => ({
      runs: () => runs,
      isHolding: () => release !== undefined,
      names: () =>
        app
          .get(ToolRegistry)
          .list()
          .map(({ name }) => name),
      add: ([name, url]) => app.get(McpConnections).add(name, { url, expose: true }),
      refresh: (name) => app.get(McpConnections).refresh(name),
    });
    return serveApp({ tools, mcpServers }, { commands });
  },

  /** Picks replicas in turn, and knows nothing of their health. */
  balancer(ports) {
    let turn = 0;
    return serveHttp((request, response) => {
      const { method, headers, url: path } = request;
      const port = ports[turn++ % ports.length];
      const upstream = forward({ host: '127.0.0.1', port, method, headers, path }, (answer) => {
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        pipeline(answer, response, () => {});
      });
      request.pipe(upstream).on('error', () => response.destroy());
    });
  },
};

const startReplicas = async (lab, count) => {
  const replicas = await Promise.all(times(count, () => lab.start('app', {})));
  return {
    replicas,
    balancer: await lab.start(
      'balancer',
      replicas.map(({ port }) => port),
    ),
  };
};

export const cases = {
  async 'A rolling restart behind a gateway'(lab) {
    const { replicas, balancer } = await startReplicas(lab, 3);
    const eras = ['legacy', 'modern'];
    const gateway = await lab.start(
      'app',
      Object.fromEntries(eras.map((protocol) => [protocol, { url: balancer.url, protocol, expose: true }])),
    );
    const [leaving] = replicas;
    call(leaving, 'hold').catch(() => {});
    await until(() => leaving.ask('isHolding'));
    leaving.child.kill('SIGTERM');
    await until(async () => (await ask(leaving, 'tools/list')).status === 503);

    const { value: answers } = await lab.measure(gateway, async () => {
      const calls = [];
      for (let id = 0; id < 200; id++, await sleep(10))
        calls.push(call(gateway, `${eras[id % 2]}__work`, { id }));
      return Promise.all(calls);
    });
    assert.deepEqual(new Set(answers.map(({ text }) => text)), new Set(['done']));
    const runs = (await Promise.all(replicas.map((replica) => replica.ask('runs')))).flat();
    assert.deepEqual(
      runs.sort((a, b) => a - b),
      times(200, (id) => id),
    );
  },

  async 'Gateways that lead back to themselves'(lab) {
    const [{ replicas, balancer }, partner] = await Promise.all([
      startReplicas(lab, 2),
      lab.start('app', {}),
    ]);
    await lab.measure(replicas[0], async () => {
      await partner.ask('add', ['back', balancer.url]);
      for (const replica of replicas) {
        await replica.ask('add', ['self', balancer.url]);
        await replica.ask('add', ['partner', partner.url]);
      }
      for (let round = 0; round < 10; round++) {
        await partner.ask('refresh', 'back');
        for (const replica of replicas)
          for (const name of ['self', 'partner']) await replica.ask('refresh', name);
      }
    });
    for (const replica of replicas) {
      assert.deepEqual(await replica.ask('names'), ['hold', 'partner__hold', 'partner__work', 'work']);
      assert.equal(replica.log.match(/"self": It leads back/g).length, 1);
      assert.equal((await call(replica, 'partner__work', { id: 1 })).text, 'done');
    }
  },
};
