// Remote servers that stall or flood, on each transport.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { json } from 'node:stream/consumers';
import { McpConnections, ToolRegistry } from 'nestjs-mcp-tools';
import { entriesFor, listen, TRANSPORTS } from '../../fixtures/unruly-server.js';
import { times } from '../support/client.js';
import { serveApp, serveHttp } from '../support/programs.js';

const MB = 1024 * 1024;

export const programs = {
  unruly: async () => ({ port: (await listen()).address().port }),

  endlessList: () =>
    serveHttp(async (request, response) => {
      const { id, method, params } = request.method === 'POST' ? await json(request) : {};
      if (id === undefined) return response.writeHead(request.method === 'POST' ? 202 : 405).end();
      const page = Number(params?.cursor ?? 0);
      const tool = (index) => ({
        name: `t${page}_${index}`,
        description: 'x'.repeat(10_000),
        inputSchema: { type: 'object' },
      });
      const result =
        method === 'initialize'
          ? { protocolVersion: '2025-11-25', capabilities: { tools: {} } }
          : { tools: times(100, tool), nextCursor: String(page + 1) };
      response
        .writeHead(200, { 'content-type': 'application/json' })
        .end(JSON.stringify({ jsonrpc: '2.0', id, result }));
    }),

  app(mcpServers) {
    const commands = (app) => {
      const outcomeOf = (name, args, options) =>
        app
          .get(ToolRegistry)
          .call(name, args, options)
          .then(
            ({ content }) => content[0].text,
            ({ code }) => code,
          );
      return {
        call: ([name, args]) => outcomeOf(name, args),
        /** Makes calls one after another without waiting for them, and counts the outcomes so far. */
        async pour({ name, count, bytes, timeoutMs }) {
          const outcomes = {};
          for (let sent = 0; sent < count; sent++) {
            void outcomeOf(name, { pad: 'x'.repeat(bytes) }, { timeoutMs }).then(
              (outcome) => (outcomes[outcome] = (outcomes[outcome] ?? 0) + 1),
            );
            await sleep(1);
          }
          return outcomes;
        },
        async add(entry) {
          await app.get(McpConnections).add('added', entry);
          return app.get(McpConnections).status().added;
        },
      };
    };
    return serveApp({ mcpServers }, { commands });
  },
};

async function start(lab, transports) {
  const entries = entriesFor((await lab.start('unruly')).port);
  return lab.start('app', Object.fromEntries(transports.map((name) => [name, entries[name]])));
}

const onEach = (count) => Object.fromEntries(TRANSPORTS.map((transport) => [transport, count]));

/** `counts` has the number of messages of each kind, for each transport. */
async function flood(lab, kinds, counts) {
  const app = await start(lab, TRANSPORTS);
  const { bytes } = await lab.measure(app, async () => {
    for (const [transport, count] of Object.entries(counts))
      for (const kind of kinds)
        assert.equal(
          await app.ask('call', [`${transport}__flood`, { kind, count }]),
          'done',
          `${kind} over ${transport}`,
        );
  });
  assert.ok(bytes < 30 * MB, `${bytes} bytes are held`);
  assert.ok(app.log.split('\n').length < 10, app.log);
}

export const cases = {
  async 'A stalled remote'(lab) {
    const remote = await lab.start('unruly');
    const entries = entriesFor(remote.port);
    // The default for one server, and less for the others, so that all of them stall in one heap.
    for (const name of ['modern', 'sse', 'child']) entries[name].maxPendingBytes = 8 * MB;
    const app = await lab.start('app', { ...entries, healthy: entries.legacy });
    const { bytes } = await lab.measure(app, async () => {
      for (const transport of TRANSPORTS) {
        const outcomes = await app.ask('pour', { name: `${transport}__stall`, count: 300, bytes: MB / 4 });
        assert.deepEqual(outcomes, { UNAVAILABLE: 300 - (transport === 'legacy' ? 127 : 31) });
      }
    });
    assert.ok(bytes < 300 * MB, `${bytes} bytes are held`);
    assert.equal(await app.ask('call', ['healthy__count', { pad: 'x'.repeat(MB) }]), '0');
  },

  async 'A child that does not read'(lab) {
    const app = await start(lab, ['child']);
    await app.ask('call', ['child__deafen']);
    const { value, bytes } = await lab.measure(app, () =>
      app.ask('pour', { name: 'child__stall', count: 500, bytes: MB / 2, timeoutMs: 20 }),
    );
    assert.ok(value.TIMEOUT < 70 && value.UNAVAILABLE > 400, JSON.stringify(value));
    assert.ok(bytes < 100 * MB, `${bytes} bytes are held`);
  },

  '100,000 progress notices from a remote': (lab) =>
    flood(lab, ['progress'], { ...onEach(5000), modern: 100_000 }),

  'Floods of logs, list changes and pings from a remote': (lab) =>
    flood(lab, ['log', 'change', 'ping'], onEach(2000)),

  'Lines from a remote that are not JSON': (lab) =>
    flood(lab, ['noise'], { ...onEach(50_000), child: 300_000 }),

  async 'An endless tool list'(lab) {
    const [remote, app] = await Promise.all([lab.start('endlessList'), lab.start('app', {})]);
    const { value } = await lab.measure(app, () =>
      app.ask('add', { url: remote.url, protocol: 'legacy', connectTimeoutMs: 60_000 }),
    );
    assert.match(value.error, /maxListBytes/);
  },
};
