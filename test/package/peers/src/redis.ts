import assert from 'node:assert/strict';
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { after, before, it } from 'node:test';
import { defineTool, textOf } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';
import { RedisBus } from 'nestjs-mcp-tools/redis';
import { freePort, serveShop } from './support.js';

let port: number;
let redis: ChildProcessWithoutNullStreams;

before(async () => {
  port = await freePort();
  redis = spawn('redis-server', ['--port', String(port), '--bind', '127.0.0.1', '--save', '']);
  await new Promise((resolve, reject) => {
    redis.on('error', reject).on('exit', () => reject(new Error('redis-server has ended.')));
    redis.stdout.on('data', (text) => /Ready to accept/.test(text) && resolve(undefined));
  });
});
after(() => redis.kill());

it('runs a task on BullMQ', async (test) => {
  const { registry } = await serveShop(test, {
    tools: [defineTool({ name: 'report', task: true, execute: () => 'done' })],
    tasks: { queue: new BullMqQueue({ connection: { host: '127.0.0.1', port } }) },
    server: { stateSecret: 'a secret of more than thirty-two characters' },
  });
  assert.equal(textOf(await registry.call('report', {}, { timeoutMs: 30_000 })), 'done');
});

it('carries a message from one bus to another through Redis', async (test) => {
  const sender = new RedisBus(`redis://127.0.0.1:${port}`);
  const receiver = new RedisBus({ host: '127.0.0.1', port });
  test.after(() => Promise.all([sender.close(), receiver.close()]));

  const heard = new EventEmitter();
  await receiver.subscribe((message) => heard.emit('message', message));
  await sender.subscribe(() => {});
  sender.publish('hello');
  assert.deepEqual(await once(heard, 'message', { signal: AbortSignal.timeout(30_000) }), ['hello']);
});
