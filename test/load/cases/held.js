// What calls and users make the app hold. Each is tried at its usual amount, and at ten times that.
import assert from 'node:assert/strict';
import { Controller, Get, Req, Res } from '@nestjs/common';
import { defineTool, RouteTool, ToolRegistry } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';
import { ask, call, inBatches, open, times, until } from '../support/client.js';
import { gateTool, serveApp, serveRemote } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

const tool = (name, execute, more) => defineTool({ name, inputSchema: { type: 'object' }, execute, ...more });
const rows = (count) => times(count, (id) => ({ id, tags: [] }));
const LARGE_ROWS = 120_000;

function controllerOf(name, handler, parameter) {
  class Routes {}
  Routes.prototype[name] = handler;
  parameter(Routes.prototype, name, 0);
  Reflect.defineMetadata('design:paramtypes', [Object], Routes.prototype, name);
  const descriptor = Object.getOwnPropertyDescriptor(Routes.prototype, name);
  Reflect.decorate([Get(name), RouteTool({ name })], Routes.prototype, name, descriptor);
  Controller()(Routes);
  return Routes;
}

export const programs = {
  app({ redis, remote } = {}) {
    const gate = gateTool('stall');
    const wait = () => gate.tool.execute({});
    let registry, data, text;
    const nested = (name, args, options) =>
      registry.call(name, args, options).then(({ content }) => content[0].text);
    const tools = [
      gate.tool,
      tool('ask', (_input, { confirm }) => confirm('Go on?')),
      tool('text', () => 'x'.repeat(2e6)),
      tool('data', () => wait().then(() => (data ??= rows(LARGE_ROWS)))),
      tool('descend', ({ levels }, context) =>
        levels > 1 ? nested('descend', { levels: levels - 1 }, context) : 'bottom',
      ),
      tool('branch', (_input, context) =>
        Promise.all([nested('branch', {}, context), nested('branch', {}, context)]),
      ),
      tool('wrapped', (_input, context) =>
        registry.call('route', {}, context).then((result) => result.structuredContent),
      ),
      tool('unlinked', () => nested('unlinked')),
      tool('job', () => 'done', { task: true }),
      tool('held', () => wait().then(() => 'done'), { task: true }),
      tool('report', () => ({ csv: 'x'.repeat(1e6) }), { task: true }),
      tool('export', () => rows(LARGE_ROWS / 4), { task: true }),
    ];
    const sendRows = async (reply) => {
      await wait();
      reply.type('application/json').send((text ??= JSON.stringify(rows(LARGE_ROWS))));
    };
    const controllers = [
      controllerOf('route', sendRows, Res()),
      controllerOf('loop', (request) => nested('loop', {}, { request }), Req()),
    ];
    const identify = ({ request }) => request?.headers['x-user'];
    const headers = ({ request }) => ({ 'x-user': identify({ request }) });
    const options = {
      tools,
      server: { identify, stateSecret: 'a secret that all replicas share' },
      tasks: redis && { queue: new BullMqQueue({ connection: redis }) },
      mcpServers: remote && {
        far: {
          url: remote,
          protocol: 'legacy',
          expose: true,
          perUser: true,
          headers,
          connectTimeoutMs: 60_000,
        },
      },
    };
    const configure = (app) => (registry = app.get(ToolRegistry));
    return serveApp(options, { controllers, configure, commands: () => gate.commands });
  },
  /** It answers once `count` calls are waiting. */
  gathering() {
    const waiting = [];
    return serveRemote([{ name: 'gather', inputSchema: { type: 'object' } }], async ({ params }) => {
      await new Promise(
        (go) => waiting.push(go) === params.arguments.count && waiting.forEach((one) => one()),
      );
      return { content: [{ type: 'text', text: 'ok' }] };
    });
  },
  /** Each user has 100 tools of their own, which take 380 kB. */
  remote() {
    const toolsOf = ({ headers: { 'x-user': user } }) =>
      times(100, (index) => {
        const field = (number) => [
          `field_${number}`,
          { type: 'string', description: `Field ${number} of tool ${index}, for ${user}.`.padEnd(100) },
        ];
        return {
          name: `tool_${index}`,
          inputSchema: { type: 'object', properties: Object.fromEntries(times(25, field)) },
        };
      });
    return serveRemote(toolsOf);
  },
};

const as = (user) => ({ headers: { 'x-user': String(user) } });
const withTasks = (user) => ({ ...as(user), extensions: { 'io.modelcontextprotocol/tasks': {} } });
const queue = async (app, name, user, args) => (await call(app, name, args, withTasks(user))).result.taskId;
const resultOf = (app, taskId, user) =>
  until(async () => (await ask(app, 'tasks/get', { taskId }, withTasks(user))).result.result);

/** Makes `count` calls wait, lets them all end in the same moment, and gives their texts' lengths. */
async function endTogether(app, name, count, options) {
  const answers = [];
  await inBatches(count, async () => {
    const sent = answers.push(call(app, name, {}, options).then(({ text }) => text.length));
    await until(async () => (await app.ask('count')) >= sent, 0);
  });
  await app.ask('release');
  return Promise.all(answers);
}

function measured(work, start = (lab) => lab.start('app')) {
  return async (lab, scale) => {
    const app = await start(lab);
    await lab.measure(app, () => work(app, scale));
  };
}

const onRedis = async (lab) => lab.start('app', { redis: (await startRedis(lab)).url });

const largeResults = (name, count, options) =>
  measured(async (app, scale) => {
    const whole = JSON.stringify(rows(LARGE_ROWS)).length;
    assert.deepEqual(
      await endTogether(app, name, count * scale, options),
      times(count * scale, () => whole),
    );
  });

async function backlog(app, scale) {
  const held = await inBatches(10, () => queue(app, 'held', 'ann'));
  await until(async () => (await app.ask('count')) === held.length);
  const ids = await inBatches(300 * scale, (index) => queue(app, 'job', index % 3));
  await app.ask('release');
  await inBatches(ids.length, async (index) =>
    assert.equal((await resultOf(app, ids[index], index % 3)).content[0].text, 'done'),
  );
}

async function polls(app, scale) {
  const running = await queue(app, 'held', 'ann', { rows: times(300_000, () => ({})) });
  const finished = await queue(app, 'export', 'ann');
  const poll = async () => {
    assert.equal(
      (await ask(app, 'tasks/get', { taskId: running }, withTasks('ann'))).result.status,
      'working',
    );
    const { result } = await call(app, 'task_status', { taskId: finished }, as('ann'));
    assert.equal(result.structuredContent.length, LARGE_ROWS / 4);
  };
  await Promise.all(times(6 * scale, poll));
}

export const growth = {
  '300 running calls': measured(async (app, scale) => {
    assert.deepEqual(new Set(await endTogether(app, 'stall', 300 * scale)), new Set(['done'.length]));
  }),
  '300 open questions': measured((app, scale) =>
    inBatches(300 * scale, async (user) =>
      assert.ok((await call(app, 'ask', {}, as(user))).result.requestState),
    ),
  ),
  '5 results of 2 MB that nobody reads': measured(async (app, scale) => {
    for (let sent = 0; sent < 5 * scale; sent++)
      assert.equal((await open(app, 'tools/call', { name: 'text' })).statusCode, 200);
  }),
  "6 routes' responses of 2.8 MB that end together": largeResults('route', 6),
  // The direct path leaves a request with an unknown key of the protocol's to the SDK.
  '4 results of 2.8 MB that end together, through the SDK': largeResults('data', 4, {
    _meta: { 'io.modelcontextprotocol/unknown': true },
  }),
  '3 levels of nested calls, in 100 calls': measured((app, scale) =>
    inBatches(100, async () =>
      assert.equal((await call(app, 'descend', { levels: 3 * scale })).text, 'bottom'),
    ),
  ),
  '300 waiting tasks, in memory': measured(backlog),
  '300 waiting tasks, on Redis': measured(backlog, onRedis),
  '7 results of 2 MB that wait to be fetched': measured(async (app, scale) => {
    const ids = await inBatches(7 * scale, (user) => queue(app, 'report', user));
    await resultOf(app, ids.at(-1), ids.length - 1);
    for (const [user, id] of ids.slice(0, -1).entries())
      assert.equal((await resultOf(app, id, user)).structuredContent.csv.length, 1e6);
  }),
  '2 jobs with arguments of 500,000 objects': measured(async (app, scale) => {
    const [ids, args] = [[], { rows: times(500_000, () => ({})) }];
    while (ids.length < 2 * scale) ids.push(await queue(app, 'held', 'ann', args));
    const releasing = setInterval(() => app.ask('release').catch(() => {}), 100).unref();
    for (const id of ids) assert.equal((await resultOf(app, id, 'ann')).content[0].text, 'done');
    clearInterval(releasing);
  }),
  '6 polls of large tasks, in memory': measured(polls),
  '6 polls of large tasks, on Redis': measured(polls, onRedis),
  '100 calls in flight to a remote': measured(
    async (app, scale) => {
      const answers = await Promise.all(
        times(100 * scale, () => call(app, 'far__gather', { count: 100 * scale }, as('ann'))),
      );
      assert.deepEqual(new Set(answers.map(({ text }) => text)), new Set(['ok']));
    },
    async (lab) => lab.start('app', { remote: (await lab.start('gathering')).url }),
  ),
  '30 users with a connection and 100 tools of their own': measured(
    (app, scale) =>
      inBatches(30 * scale, async (user) =>
        assert.equal((await call(app, 'far__tool_0', {}, as(user))).text, 'ok'),
      ),
    async (lab) => lab.start('app', { remote: (await lab.start('remote')).url }),
  ),
};

export const cases = {
  ...Object.fromEntries(
    Object.entries(growth).map(([name, run]) => [`Ten times ${name}`, (lab) => run(lab, 10)]),
  ),
  "40 routes' responses of 2.8 MB that end together, in nested calls": (lab) =>
    largeResults('wrapped', 40)(lab, 1),
  'Tools and routes that call themselves': measured(async (app) => {
    assert.match((await call(app, 'loop')).text, /nested in 32 other calls \(limits\.maxCallDepth\)/);
    assert.match(app.log, /limits\.maxCallDepth/);
    assert.match((await call(app, 'unlinked')).text, /limits\.maxCallDepth/);
    assert.match((await call(app, 'branch')).text, /limits\.maxCallDepth|too many calls/);
    assert.equal((await call(app, 'descend', { levels: 3 })).text, 'bottom');
  }),
};
