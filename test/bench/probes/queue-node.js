// A process that queues empty jobs or one that runs them, with bare BullMQ or through a task tool.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { Queue, QueueEvents, Worker } from 'bullmq';
import { defineTool, McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';

const [who, role, name, port, mode] = process.argv.slice(2);
const connection = { host: '127.0.0.1', port: Number(port) };
const isAwaited = mode === 'awaited';
const work = ({ ms }) => (ms ? sleep(ms, 'done') : 'done');

async function bare() {
  if (role === 'worker')
    return void new Worker(name, ({ data }) => work(data), { connection, concurrency: 10 });
  const queue = new Queue(name, { connection });
  if (!isAwaited) return (input) => queue.add('job', input);
  const events = new QueueEvents(name, { connection }).setMaxListeners(0);
  queue.setMaxListeners(0);
  await events.waitUntilReady();
  return async (input) => (await queue.add('job', input)).waitUntilFinished(events);
}

async function ours() {
  const tool = defineTool({ name: 'job', task: true, inputSchema: { type: 'object' }, execute: work });
  const settings = {
    basePackages: false,
    tools: [tool],
    server: { stateSecret: 'the same on every process of this benchmark' },
    tasks: { queue: new BullMqQueue({ connection, name }), worker: role === 'worker' },
  };
  const app = await NestFactory.createApplicationContext(
    { module: class {}, imports: [McpToolsModule.forRoot(settings)] },
    { logger: ['error'] },
  );
  const registry = app.get(ToolRegistry);
  const request = { user: { id: 1 } };
  if (isAwaited) return async (input) => (await registry.call('job', input, { request })).content[0].text;
  // As for a client with the tasks extension, less the cost of its HTTP request.
  return (input) =>
    registry.call('job', input, { request, mcpRequest: { via: 'http', supports: () => true } });
}

const add = await { bare, ours }[who]();
process.on('disconnect', () => process.exit());
process.on('message', async ({ count = 0, ms }) => {
  const caller = async () => {
    while (count-- > 0) if ((await add({ ms })) !== 'done' && isAwaited) throw new Error('A wrong result');
  };
  await Promise.all(Array.from({ length: isAwaited ? 200 : 16 }, caller));
  const { user, system } = process.cpuUsage();
  process.send(user + system);
});
process.send('ready');
