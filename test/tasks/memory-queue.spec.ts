import { defineTool } from 'nestjs-mcp-tools';
import { firstValueFrom } from 'rxjs';
import { boot, serve } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { settledHeap } from '../support/heap.js';
import { heldTool, taskClient } from '../support/tasks.js';
import { failureOf, until } from '../support/waiting.js';
import { describeQueue } from './queue-suite.js';

describeQueue(() => undefined);

describe('the bounds of the queue in memory', () => {
  const text = defineTool({
    name: 'text',
    task: true,
    inputSchema: { type: 'object' },
    execute: ({ length = 0 }) => 'x'.repeat(length),
  });

  it('drops fetched outcomes for room, never others, and leaves room for a second user', async () => {
    const { url, registry } = await serve({ tools: [text], limits: { maxTasks: 8 } });
    let ended = 0;
    registry.calls$.subscribe(() => ended++);
    const [ann, bob] = ['ann', 'bob'].map((key) => taskClient(url, { 'x-api-key': key }));
    const answers = [];
    for (let count = 0; count < 8; count++) answers.push(await ann.call('text'));
    expect(answers.map(({ taskId }) => Boolean(taskId))).toEqual([
      true,
      true,
      true,
      true,
      true,
      true,
      false,
      false,
    ]);
    await until(() => ended === 8);
    expect(await bob.call('text')).toHaveProperty('taskId');

    for (const task of answers.slice(0, 6)) expect((await ann.get(task)).status).toBe('completed');
    expect(await ann.call('text')).toHaveProperty('taskId');
    expect(await ann.get(answers[0])).toBeUndefined();
  });

  it('refuses arguments that do not fit, and keeps a result that does not', async () => {
    const { tool, run } = heldTool();
    const { url } = await serve({ tools: [text, tool], limits: { maxTaskBytes: 100_000 } });
    const client = taskClient(url);
    await client.call('held');
    expect(textOf(await client.call('text', { padding: 'x'.repeat(90_000) }))).toMatch(/queue is full/);
    expect(textOf((await client.run('text', { length: 90_000 })).result)).toHaveLength(90_000);
    expect(textOf((await client.run('text', { length: 20_000 })).result)).toHaveLength(20_000);
    (await run()).finish();
  });

  it("lets a user's jobs wait while their results fill their share, and loses none", async () => {
    const { tool, run } = heldTool();
    const { url, registry } = await serve({
      tools: [text, tool],
      tasks: { concurrency: 1 },
      limits: { maxTaskBytes: 400_000 },
    });
    const ended = [];
    registry.calls$.subscribe(({ name }) => ended.push(name));
    const [ann, bob] = ['ann', 'bob'].map((key) => taskClient(url, { 'x-api-key': key }));
    await ann.call('held');
    const tasks = [];
    while (tasks.length < 12) tasks.push(await ann.call('text', { length: 60_000 }));
    (await run()).finish();
    await until(() => ended.length === 5);

    expect(textOf((await bob.run('text', { length: 30_000 })).result)).toHaveLength(30_000);
    expect(textOf(await ann.call('text'))).toMatch(/queue is full. It is safe/);
    expect((await ann.get(tasks[4])).status).toBe('working');
    for (const task of tasks) expect(textOf((await ann.ended(task)).result)).toHaveLength(60_000);
  });

  it('does not take a late task_cancel for the fetching of a result', async () => {
    const { tool } = heldTool();
    const { url, registry } = await serve({ tools: [text, tool], limits: { maxTasks: 8, shutdownMs: 0 } });
    const ended = firstValueFrom(registry.calls$);
    const [ann, bob] = ['ann', 'bob'].map((key) => taskClient(url, { 'x-api-key': key }));
    const { taskId } = await ann.call('text', { length: 3 });
    await ended;
    expect(textOf(await ann.call('task_cancel', { taskId }))).toContain('for its result');
    for (let count = 0; count < 10; count++) await bob.call('held');
    expect(textOf(await ann.call('task_status', { taskId }))).toBe('xxx');
  });

  it('keeps nothing of the tasks whose results were waited for', async () => {
    const { registry } = await boot({ tools: [text] });
    const burst = async (rounds) => {
      for (let round = 0; round < rounds; round++)
        await Promise.all(Array.from({ length: 100 }, () => registry.call('text', { length: 4000 })));
      return settledHeap();
    };
    const before = await burst(5);
    expect((await burst(30)) - before).toBeLessThan(2_000_000);
  });

  it('lets a running job finish at shutdown, and starts no other', async () => {
    const { tool, run, runs } = heldTool();
    const { registry, moduleRef } = await boot({ tools: [tool], tasks: { concurrency: 1 } });
    const [first, second] = [registry.call('held'), failureOf(registry.call('held'))];
    const { finish } = await run();
    const closed = moduleRef.close();
    expect(await second).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('did not run'),
    });
    expect((await failureOf(registry.call('held'))).code).toBe('UNAVAILABLE');
    finish('done');
    await closed;
    expect([textOf(await first), runs.length]).toEqual(['done', 1]);
  });
});
