import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { until } from './client.js';

/** Starts a Redis on loopback, which ends with the case. */
export async function startRedis(lab) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const redis = spawn('redis-server', ['--port', port, '--bind', '127.0.0.1', '--save', '']);
  lab.afterCase(() => redis.kill('SIGKILL'));
  let output = '';
  redis.stdout.on('data', (text) => (output += text));
  await until(() => output.includes('Ready to accept'));
  return { redis, url: `redis://127.0.0.1:${port}` };
}
