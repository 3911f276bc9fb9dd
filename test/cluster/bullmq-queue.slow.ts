import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectSocket, createServer } from 'node:net';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { defineTool } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';
import { serve } from '../support/app.js';
import { afterTest, folderWith } from '../support/cleanup.js';
import { connect, textOf } from '../support/clients.js';
import { fixture } from '../support/processes.js';
import { answerTo, callOnce } from '../support/questions.js';
import { heldTool, SECRET, startRedis, taskClient } from '../support/tasks.js';
import { aborted, failureOf, until } from '../support/waiting.js';
import { describeQueue } from '../tasks/queue-suite.js';

describeQueue(async () => new BullMqQueue({ connection: (await startRedis()).url }));

const echo = defineTool({
  name: 'echo',
  task: true,
  inputSchema: { type: 'object' },
  execute: (input) => input,
});

async function replica(redis, tools, { tasks, queue, stateSecret = SECRET, ...options } = {}) {
  const app = await serve({
    tools,
    tasks: { queue: new BullMqQueue({ connection: redis.url, ...queue }), ...tasks },
    server: { stateSecret },
    limits: { shutdownMs: 0 },
    ...options,
  });
  const outcomes = [];
  app.registry.calls$.subscribe(({ outcome }) => outcomes.push(outcome));
  return { ...app, outcomes, client: taskClient(app.url) };
}

const front = (redis, tools, options) =>
  replica(redis, tools, { ...options, tasks: { worker: false, ...options?.tasks } });

function adminOf({ port }) {
  const admin = new Redis({ host: '127.0.0.1', port }).on('error', () => {});
  afterTest(() => admin.disconnect());
  return admin;
}

describe('fronts and workers', () => {
  it('runs a task on a worker that comes later, and answers for it on any replica', async () => {
    const [redis, { tool, run, runs }] = [await startRedis(), heldTool()];
    const [one, other] = [await front(redis, [tool]), await front(redis, [tool])];
    const task = await one.client.call('held');
    await one.close();
    expect([(await other.client.get(task)).status, runs.length]).toEqual(['working', 0]);

    const worker = await replica(redis, [tool]);
    const { context, finish } = await run();
    const sure = context.confirm('Sure?');
    const { inputRequests } = await other.client.when(task, ({ status }) => status === 'input_required');
    const inputResponses = { [Object.keys(inputRequests)[0]]: { action: 'accept' } };
    await other.client.send('tasks/update', { taskId: task.taskId, inputResponses });
    finish(await sure);
    expect(textOf((await other.client.ended(task)).result)).toBe('true');

    const controller = new AbortController();
    const cancelled = failureOf(other.registry.call('held', {}, { signal: controller.signal }));
    const second = await run(1);
    controller.abort();
    await Promise.all([cancelled, aborted(second.context.signal)]);
    expect([one.outcomes, worker.outcomes, other.outcomes]).toEqual([[], ['ok'], ['ABORTED']]);
  });

  it('queues no second task when the answer to its question comes to another replica', async () => {
    const [redis, { tool, run, runs }] = [await startRedis(), heldTool()];
    const [one, other] = [await front(redis, [tool]), await replica(redis, [tool])];
    const asked = callOnce(one.url, 'held');
    const { context, finish } = await run();
    void context
      .confirm('Sure?')
      .then(async (first) => finish([first, await context.confirm('Sure?')].join()));
    const askedAgain = await callOnce(other.url, 'held', answerTo(await asked));
    const { result } = await callOnce(one.url, 'held', answerTo(askedAgain, { action: 'decline' }));
    expect([textOf(result), runs.length]).toEqual(['true,false', 1]);
  });

  it('leaves a job to a worker that has its tool and its secret', async () => {
    const redis = await startRedis();
    await replica(redis, []);
    await replica(redis, [echo], { stateSecret: `another secret than ${SECRET}` });
    const { client } = await front(redis, [echo]);
    const task = await client.call('echo', { n: 1 });
    const admin = adminOf(redis);
    await until(async () => (await admin.hget(`bull:nestjs-mcp-tools:${task.taskId}`, 'ats')) > 1);
    await replica(redis, [echo]);
    expect((await client.ended(task)).result.structuredContent).toEqual({ n: 1 });
  });

  it('takes the options of ioredis or a client of it, and keeps apps apart by name', async () => {
    const redis = await startRedis();
    const byOptions = await replica(redis, [echo], {
      queue: { connection: { port: redis.port, host: '127.0.0.1' }, name: 'a' },
    });
    const byClient = await replica(redis, [echo], { queue: { connection: adminOf(redis), name: 'b' } });
    for (const [own, other] of [
      [byOptions, byClient],
      [byClient, byOptions],
    ]) {
      const task = await own.client.run('echo');
      expect([task.status, await other.client.get(task)]).toEqual(['completed', undefined]);
    }
  });
});

it('refuses the keyPrefix of ioredis, which BullMQ cannot honour', () => {
  const client = new Redis({ keyPrefix: 'a:', lazyConnect: true });
  for (const connection of [{ keyPrefix: 'a:' }, 'redis://localhost?keyPrefix=a:', client])
    expect(() => new BullMqQueue({ connection })).toThrow(/keyPrefix.*set the option prefix/);
});

describe('a shutdown', () => {
  it('finishes what ends in time, hands back what may run again, and fails the rest', async () => {
    const redis = await startRedis();
    const [single, again] = [heldTool(), heldTool({ name: 'again', annotations: { idempotentHint: true } })];
    const tools = [single.tool, again.tool];
    const { client } = await front(redis, tools);
    const old = await replica(redis, tools, { tasks: { concurrency: 3 }, limits: { shutdownMs: 500 } });
    const tasks = [];
    for (const name of ['held', 'held', 'again', 'held']) tasks.push(await client.call(name));
    (await again.run()).context.progress(1, 2, 'From the first run');
    await client.when(tasks[2], ({ statusMessage }) => statusMessage);
    const closed = old.close();
    setTimeout(() => single.runs[0].finish('in time'), 100);
    await closed;
    expect(single.runs).toHaveLength(2);

    const next = await replica(redis, tools);
    (await single.run(2)).finish('waited');
    await client.when(tasks[2], ({ statusMessage }) => !statusMessage);
    (await again.run(1)).finish('second run');
    const ends = await Promise.all(tasks.map(client.ended));
    expect(ends.map(({ result, error }) => (result ? textOf(result) : error.message))).toEqual([
      'in time',
      expect.stringContaining('It may have run'),
      'second run',
      'waited',
    ]);
    expect([old.outcomes, next.outcomes]).toEqual([
      ['ok', 'CONNECTION_LOST'],
      ['ok', 'ok'],
    ]);
  });

  it('gives a waiting client the id, with which another replica has the result', async () => {
    const [redis, { tool, run }] = [await startRedis(), heldTool()];
    const [leaving, staying] = [await front(redis, [tool], { limits: {} }), await replica(redis, [tool])];
    const waiting = (await connect('v1', leaving.url)).call('held');
    const { finish } = await run();
    await leaving.close();
    const { taskId } = (await waiting).structuredContent;
    finish('done');
    expect(textOf(await (await connect('v1', staying.url)).call('task_status', { taskId }))).toBe('done');
  });
});

describe('faults of Redis', () => {
  it('boots without it, refuses at once while it is away, and keeps the result of a job that ends meanwhile', async () => {
    const redis = await startRedis('--appendonly', 'yes', '--appendfsync', 'always', '--dir', folderWith());
    await redis.process.kill();
    const { tool, run, runs } = heldTool();
    const { client, log, registry } = await replica(redis, [tool], {
      queue: { lockDuration: 500, stalledInterval: 200 },
    });
    expect(await failureOf(registry.call('held'))).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('was not started'),
    });
    await redis.start();
    const task = await until(async () => [await client.call('held')].find(({ taskId }) => taskId));
    const { finish } = await run();

    await redis.process.kill();
    await until(() => log.text().match(/Redis is away/g).length === 2);
    expect((await client.send('tasks/get', { taskId: task.taskId })).error.message).toMatch(/not lost/);
    finish('done');
    // Until the job's lock has lapsed.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await redis.start();
    expect([textOf((await client.ended(task)).result), runs.length]).toEqual(['done', 1]);
  });

  it('gives no id while it is frozen or out of memory', async () => {
    const redis = await startRedis();
    const { registry, log } = await front(redis, [echo]);
    const admin = adminOf(redis);
    await admin.config('SET', 'maxmemory', '1');
    expect((await failureOf(registry.call('echo'))).code).toBe('UNAVAILABLE');
    expect(log.text()).toMatch(/short of memory/);

    redis.process.child.kill('SIGSTOP');
    expect((await failureOf(registry.call('echo'))).code).toBe('UNAVAILABLE');
    await until(() => log.text().includes('stopped answering'));
    expect((await failureOf(registry.call('echo'))).code).toBe('UNAVAILABLE');
  });

  it('says that a task may still run if the connection breaks while it is added', async () => {
    const redis = await startRedis();
    const cutting = createServer((near) => {
      const far = connectSocket(redis.port, '127.0.0.1');
      near.on('data', (data) => (far.write(data), data.includes('echo') && near.destroy()));
      near.on('close', () => far.destroySoon()).on('error', () => {});
      far.on('error', () => {}).pipe(near);
    }).listen(0, '127.0.0.1');
    afterTest(() => void cutting.close());
    await once(cutting, 'listening');
    const { registry } = await front({ url: `redis://127.0.0.1:${cutting.address().port}` }, [echo]);
    expect(await failureOf(registry.call('echo'))).toMatchObject({
      code: 'CONNECTION_LOST',
      message: expect.stringContaining('may still run'),
    });
  });

  it('can cancel a task while something else has filled it', async () => {
    const redis = await startRedis();
    const { client } = await front(redis, [echo]);
    const task = await client.call('echo');
    await adminOf(redis).config('SET', 'maxmemory', '1');
    await client.send('tasks/cancel', { taskId: task.taskId });
    expect((await client.get(task)).status).toBe('cancelled');
  });

  /** A Redis of 30 MB, in which something else has 17. */
  async function crowdedRedis() {
    const redis = await startRedis('--maxmemory', '30mb');
    const admin = adminOf(redis);
    for (let key = 0; key < 170; key++) await admin.set(`other ${key}`, 'x'.repeat(98_000));
    return redis;
  }

  it('gives a user their share of its memory back when they fetch a result', async () => {
    const { client } = await replica(await crowdedRedis(), [echo]);
    const text = 'x'.repeat(100_000);
    for (let count = 0; count < 40; count++)
      expect((await client.run('echo', { text })).result.structuredContent.text).toBe(text);
  });

  it('stops waiting for room for the results of tasks that are cancelled', async () => {
    let runs = 0;
    const large = defineTool({ name: 'large', task: true, execute: () => (runs++, 'x'.repeat(7e6)) });
    const { client, log } = await replica(await crowdedRedis(), [echo, large]);
    const tasks = [await client.call('large')];
    await until(() => log.text().includes('short of memory'));
    expect((await client.run('echo')).status).toBe('completed');
    tasks.push(await client.call('large'));
    await until(() => runs === 2);
    const small = await client.call('echo');
    for (const { taskId } of tasks) await client.send('tasks/cancel', { taskId });
    expect((await client.ended(small)).status).toBe('completed');
  });

  it('says so of arguments and of a result that can never fit into it', async () => {
    const redis = await startRedis('--maxmemory', '8mb');
    const large = defineTool({ name: 'large', task: true, execute: () => 'x'.repeat(3e6) });
    const { client } = await replica(redis, [echo, large]);
    expect(textOf(await client.call('echo', { text: 'x'.repeat(3e6) }))).toMatch(
      /was not started.*Send less/,
    );
    expect(textOf((await client.run('large')).result)).toMatch(/has run, but its result is larger/);
  });

  it('tells a waiting caller when Redis has lost the task', async () => {
    const [redis, { tool, run }] = [await startRedis(), heldTool()];
    await replica(redis, [tool]);
    const failure = failureOf((await front(redis, [tool])).registry.call('held'));
    const { context } = await run();
    await adminOf(redis).flushall();
    expect((await failure).code).toBe('CONNECTION_LOST');
    await aborted(context.signal);
  });
});

describe('what is in Redis', () => {
  const taskKeys = (admin) => admin.keys('bull:nestjs-mcp-tools:*-*-*-*-*');

  it('goes when it has expired, or when nobody has its id', async () => {
    const redis = await startRedis();
    const admin = adminOf(redis);
    const patient = await replica(redis, [echo]);
    await patient.registry.call('echo');
    await until(async () => (await taskKeys(admin)).length === 0);
    await patient.close();

    await (await replica(redis, [echo], { tasks: { ttlMs: 1000 } })).client.run('echo');
    expect(await taskKeys(admin)).not.toEqual([]);
    await until(async () => (await taskKeys(admin)).length === 0);
  });

  it("does not run a record that was copied to another id, or give one task's result for another", async () => {
    const redis = await startRedis();
    const { client, outcomes } = await replica(redis, [echo]);
    const [mine, theirs] = [await client.run('echo', { secret: 1 }), await client.run('echo', { secret: 2 })];
    const admin = adminOf(redis);
    const key = ({ taskId }) => `bull:nestjs-mcp-tools:${taskId}`;
    await admin.hset(key(mine), 'mcp.outcome', await admin.hget(key(theirs), 'mcp.outcome'));
    await client.when(mine, ({ status }) => status === 'failed');

    const copy = { taskId: crypto.randomUUID() };
    const queue = new Queue('nestjs-mcp-tools', { connection: admin });
    await queue.add('echo', JSON.parse(await admin.hget(key(theirs), 'data')), { jobId: copy.taskId });
    await until(async () => (await admin.hget(key(copy), 'ats')) > 1);
    expect([outcomes, await client.get(copy)]).toEqual([['ok', 'ok'], undefined]);
  });

  it('runs and answers for jobs of format 1', async () => {
    const { stateSecret, tasks } = JSON.parse(readFileSync(fixture('formats/tasks-v1.json'), 'utf8'));
    const redis = await startRedis();
    const admin = adminOf(redis);
    const queue = new Queue('nestjs-mcp-tools', { connection: admin });
    for (const {
      id,
      fields: { record, ...rest },
    } of Object.values(tasks)) {
      await queue.add('report', record, { jobId: id });
      for (const [field, value] of Object.entries(rest))
        await admin.hset(`bull:nestjs-mcp-tools:${id}`, `mcp.${field}`, value);
    }
    const report = defineTool({
      name: 'report',
      task: true,
      execute: (_, { confirm }) => confirm('Include refunds?'),
    });
    const { url } = await replica(redis, [report], { stateSecret });
    const client = taskClient(url, { authorization: 'Bearer ann' });
    expect(textOf((await client.ended({ taskId: tasks.completed.id })).result)).toBe('42 orders');
    expect(textOf((await client.ended({ taskId: tasks.asking.id })).result)).toBe('true');
  });
});
