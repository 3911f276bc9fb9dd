import { jest } from '@jest/globals';
import { defineTool } from 'nestjs-mcp-tools';
import { boot, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

const sleep = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value));

/**
 * The apps and clients all run in this process, so they share the fake clock. It moves in small steps, with a turn of
 * the event loop for the real sockets between them. On a busy machine it slows down along with them.
 */
function speedUpTime() {
  const ticker = setInterval(() => jest.advanceTimersByTime(50), 1);
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate', 'clearImmediate'] });
  afterTest(() => (jest.useRealTimers(), clearInterval(ticker)));
}

it('brings the result of a silent 130-second job to clients that give up after 60, with no option set', async () => {
  speedUpTime();
  const report = defineTool({ name: 'report', task: true, execute: () => sleep(130_000, 'The report') });
  const { url, registry } = await serve({ tools: [report] });
  const asModel = async (kind) => {
    const client = await connect(kind, url);
    let result = await client.call('report');
    while (result.structuredContent?.taskId)
      result = await client.call('task_status', { taskId: result.structuredContent.taskId });
    return result;
  };
  const other = await boot({ mcpServers: { reports: { url } } });
  const results = await Promise.all([
    ...CLIENTS.map(asModel),
    registry.call('report'),
    other.registry.call('reports__report'),
  ]);
  expect(results.map(textOf)).toEqual(Array(5).fill('The report'));
}, 180_000);

it('loses the same job without a task, which shows that the clients go by the fake clock', async () => {
  speedUpTime();
  const report = defineTool({
    name: 'report',
    timeoutMs: 200_000,
    execute: () => sleep(130_000, 'The report'),
  });
  const { url } = await serve({ tools: [report] });
  const callOnce = async (kind) => (await failureOf((await connect(kind, url)).call('report'))).message;
  expect(await Promise.all(CLIENTS.map(callOnce))).toEqual(
    CLIENTS.map(() => expect.stringMatching(/timed out/)),
  );
}, 180_000);
