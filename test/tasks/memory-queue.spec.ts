import { defineTool } from 'nestjs-mcp-tools';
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

  it('refuses arguments that do not fit, and says so of a result that does not', async () => {
    const { tool, run } = heldTool();
    const { url } = await serve({ tools: [text, tool], limits: { maxTaskBytes: 100_000 } });
    const client = taskClient(url);
    await client.call('held');
    expect(textOf(await client.call('text', { padding: 'x'.repeat(90_000) }))).toMatch(/queue is full/);
    expect(textOf((await client.run('text', { length: 90_000 })).result)).toMatch(/has run, but .* no room/);
    expect(textOf((await client.run('text', { length: 20_000 })).result)).toHaveLength(20_000);
    (await run()).finish();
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
