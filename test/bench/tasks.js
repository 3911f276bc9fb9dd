import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { freePort } from '../support/free-port.js';
import { median, start } from './harness.js';

const JOBS = 5000;
const TURNS = 27;

export async function withRedis(measure) {
  const port = await freePort();
  const server = spawn('redis-server', ['--port', port, '--bind', '127.0.0.1', '--save', ''], {
    stdio: 'ignore',
  });
  const admin = new Redis({ host: '127.0.0.1', port, maxRetriesPerRequest: null }).on('error', () => {});
  try {
    await admin.ping();
    return await measure(port, admin);
  } finally {
    admin.disconnect();
    server.kill();
    await once(server, 'exit');
  }
}

async function untilIdle(queue, everyMs) {
  while ((await queue.getJobCountByTypes('wait', 'prioritized', 'active')) > 0) await sleep(everyMs);
  if ((await queue.getFailedCount()) > 0) throw new Error('A job has failed');
}

async function cpuOfRedis(admin) {
  const info = await admin.info('cpu');
  return ['sys', 'user'].reduce(
    (sum, kind) => sum + 1e6 * new RegExp(`used_cpu_${kind}:(.*)`).exec(info)[1],
    0,
  );
}

/** The CPU microseconds of one job in the front, the worker and Redis together, until it is cleared away. */
export function taskCost(mode) {
  return withRedis(async (port, admin) => {
    const sides = [];
    for (const who of ['bare', 'ours']) {
      const nodes = [];
      for (const role of ['front', 'worker'])
        nodes.push(await start('./probes/queue-node.js', [who, role, who, port, mode]));
      sides.push({ nodes, queue: new Queue(who, { connection: admin }), turns: [] });
    }
    for (let turn = -2; turn < TURNS; turn++) {
      for (const { nodes, queue, turns } of sides) {
        const cpu = async () =>
          (await nodes[0].ask({})) + (await nodes[1].ask({})) + (await cpuOfRedis(admin));
        const before = await cpu();
        await nodes[0].ask({ count: JOBS });
        await untilIdle(queue, 50);
        // A task that was waited for removes itself. The others would go when they expire.
        if (mode === 'awaited' && queue.name === 'ours')
          while ((await queue.getCompletedCount()) > 0) await sleep(200);
        else while ((await queue.clean(0, 1000, 'completed')).length > 0);
        if (turn >= 0) turns.push(((await cpu()) - before) / JOBS);
      }
    }
    await Promise.all(sides.flatMap(({ nodes }) => nodes.map((node) => node.stop())));
    const [bare, ours] = sides.map(({ turns }) => median(turns));
    return { mode, bare, ours };
  });
}

/** How long one worker and two take for jobs that were queued before, each of which waits as for a database. */
export function taskWorkers() {
  const [jobs, ms] = [1000, 50];
  return withRedis(async (port, admin) => {
    const node = (role) => start('./probes/queue-node.js', ['ours', role, 'jobs', port, 'queued']);
    const [nodes, queue] = [[await node('front')], new Queue('jobs', { connection: admin })];
    const times = [];
    for (let workers = 1; workers <= 2; workers++) {
      nodes.push(await node('worker'));
      const turns = [];
      for (let turn = 0; turn < 3; turn++) {
        await queue.pause();
        await nodes[0].ask({ count: jobs, ms });
        const startedAt = performance.now();
        await queue.resume();
        await untilIdle(queue, 10);
        turns.push(performance.now() - startedAt);
      }
      times.push(median(turns));
    }
    await Promise.all(nodes.map((one) => one.stop()));
    return { jobs, ms, one: times[0], two: times[1] };
  });
}
