import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool } from 'nestjs-mcp-tools';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';

it('brings the result of a silent 130-second job to clients that give up after 60, with no option set', async () => {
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
