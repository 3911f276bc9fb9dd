// Progress, list changes and resource updates, in numbers that no client could use.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineTool, EnableTool, McpNotifier, ResourceTemplate, ToolRegistry } from 'nestjs-mcp-tools';
import { ask, call, inBatches, startSession, until } from '../support/client.js';
import { countNotices, openListener } from '../support/listeners.js';
import { serveApp, serveRemote } from '../support/programs.js';

const inputSchema = { type: 'object' };

class Documents {
  read() {
    return 'text';
  }
}
ResourceTemplate({ uriTemplate: 'doc://{id}', name: 'document' })(
  Documents.prototype,
  'read',
  Object.getOwnPropertyDescriptor(Documents.prototype, 'read'),
);
EnableTool()(Documents);

const importRows = defineTool({
  name: 'import',
  inputSchema,
  async execute({ rows, pauseEvery = Infinity }, { progress }) {
    for (let row = 1; row <= rows; row++) {
      progress(row, rows);
      if (row % pauseEvery === 0) await nextTurn();
    }
    return 'imported';
  },
});

export const programs = {
  app: (url) =>
    serveApp(
      { tools: [importRows], mcpServers: url ? { far: { url, protocol: 'legacy', expose: true } } : {} },
      {
        providers: [Documents],
        commands: (app) => ({
          async register(count) {
            for (let index = 0; index < count; index++) {
              app.get(ToolRegistry).register(defineTool({ name: `tool${index}`, inputSchema, execute() {} }));
              if (index % 20 === 0) await nextTurn();
            }
          },
          async update(count) {
            for (let index = 1; index <= count; index++) {
              app.get(McpNotifier).resourceUpdated(`doc://${index}`);
              if (index % 1000 === 0) await nextTurn();
            }
          },
        }),
      },
    ),
  remote: () =>
    serveRemote([{ name: 'import', inputSchema }], ({ id, params }, response) => {
      const send = (message) => response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`);
      const { progressToken } = params._meta;
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      for (let progress = 1; progress <= params.arguments.rows; progress++)
        send({ method: 'notifications/progress', params: { progressToken, progress } });
      send({ id, result: { content: [{ type: 'text', text: 'imported' }] } });
      response.end();
    }),
};

async function expectThinned(app, tool, args, era) {
  const { text, notices } = await call(app, tool, args, { era, _meta: { progressToken: 'p' } });
  const numbers = notices.map(({ params }) => params.progress);
  assert.equal(text, 'imported');
  assert.deepEqual([numbers[0], numbers.at(-1)], [1, args.rows]);
  assert.ok(numbers.length < 1000, `${numbers.length} reports were sent`);
}

async function reportProgress(lab, rows) {
  const app = await lab.start('app');
  return lab.measure(app, async () => {
    await expectThinned(app, 'import', { rows, pauseEvery: 1000 }, 'legacy');
    await expectThinned(app, 'import', { rows }, 'modern');
  });
}

/** Half are 2025 sessions. Each is subscribed to a resource of its own: `doc://-0`, `doc://-1` and so on. */
function startListeners(app, count, uriOf = (index) => `doc://-${index}`) {
  return inBatches(count, async (index) => {
    const [uri, session] = [uriOf(index), index % 2 ? await startSession(app) : undefined];
    if (session) assert.deepEqual((await ask(app, 'resources/subscribe', { uri }, session)).result, {});
    return countNotices(await openListener(app, session, [uri]));
  });
}

export const cases = {
  '100,000 progress reports': (lab) => reportProgress(lab, 100_000),
  async '100,000 progress reports from a remote, passed on'(lab) {
    const app = await lab.start('app', (await lab.start('remote')).url);
    await lab.measure(app, () => expectThinned(app, 'far__import', { rows: 100_000 }, 'modern'));
  },
  async '1,000 registrations with 1,000 listeners'(lab) {
    const app = await lab.start('app');
    const counters = await startListeners(app, 1000);
    await lab.measure(app, async () => {
      await app.ask('register', 1000);
      await until(() => counters.every(({ changes }) => changes > 0));
    });
    assert.ok(counters.every(({ changes }) => changes < 50));
  },
  async '100,000 updates that almost nobody wants'(lab) {
    const app = await lab.start('app');
    const others = await startListeners(app, 1000);
    const wanting = await startListeners(app, 2, () => 'doc://100000');
    await lab.measure(app, async () => {
      await app.ask('update', 100_000);
      await until(() => wanting.every(({ updates }) => updates === 1));
    });
    assert.deepEqual(new Set(others.map(({ updates }) => updates)), new Set([0]));
  },
};

export const growth = {
  '10,000 progress reports': (lab, scale) => reportProgress(lab, 10_000 * scale),
};
