// Whatever happens to Redis or to a worker, every accepted task ends, and no write runs twice.
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { afterTest, folderWith } from '../support/cleanup.js';
import { textOf } from '../support/clients.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { startNode } from '../support/processes.js';
import { newJournal } from '../support/remotes.js';
import { startRedis, taskClient } from '../support/tasks.js';
import { until } from '../support/waiting.js';

const REPLICA = await precompiledFixture('task-replica.ts', { bundlePackages: true });
/** That of the replicas. */
const LOCK_MS = 3000;
const LIMIT_MS = 120_000;

const idsOf = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** A Redis with these flags, a front, and two workers that run ten jobs each. */
async function startCluster(...flags) {
  const [redis, journal] = [await startRedis('--dir', folderWith(), ...flags), newJournal()];
  const admin = new Redis(redis.url).on('error', () => {});
  afterTest(() => admin.disconnect());
  const start = async (ROLE) => {
    const replica = startNode([REPLICA], { env: { ROLE, REDIS_URL: redis.url, ...journal.env } });
    return Object.assign(replica, { url: (await replica.printed(/http:\S+/))[0] });
  };
  const [front, ...workers] = await Promise.all(['front', 'worker', 'worker'].map(start));
  const clientOf = (user) => taskClient(front.url, { authorization: user });
  return {
    redis,
    admin,
    workers,
    start,
    clientOf,
    runs: () => journal.lines().sort(),
    started: (count) => until(() => journal.lines().length >= count),
    open: (gate) => writeFileSync(`${journal.env.JOURNAL}.${gate}`, ''),
    async queue(ids, { name = 'gated', gate = 'main', length = 0, user = 'ann' } = {}) {
      const tasks = [];
      for (const id of ids) tasks.push(await clientOf(user).call(name, { id, gate, length }));
      expect(tasks.filter(({ taskId }) => !taskId)).toEqual([]);
      return tasks;
    },
    /** The result or the error of each task. */
    async endsOf(tasks, user = 'ann') {
      const hasEnded = (state) => state && state.status !== 'working';
      const ended = (task) =>
        until(async () => [await clientOf(user).get(task)].find(hasEnded) ?? sleep(100), 90_000);
      const ends = await Promise.all(tasks.map(ended));
      return ends.map(({ result, error }) => (result ? textOf(result).trim() : error.message));
    },
  };
}

const onceEach = (ids) => ids.map((id) => `gated ${id}`).sort();

it(
  'lets running jobs go on while Redis is away for longer than their locks',
  async () => {
    const cluster = await startCluster('--appendonly', 'yes');
    const ids = idsOf('job', 12);
    const tasks = await cluster.queue(ids);
    await cluster.started(ids.length);
    await cluster.redis.process.kill('SIGTERM');
    await sleep(LOCK_MS + 1000);
    await cluster.redis.start();
    await cluster.start('worker');
    // Until each job has been taken for stalled, and offered to a worker again.
    const offers = ({ taskId }) => cluster.admin.hget(`bull:nestjs-mcp-tools:${taskId}`, 'ats');
    await until(async () => (await Promise.all(tasks.map(offers))).every((count) => count > 1), 60_000);
    await sleep(LOCK_MS + 1000);
    cluster.open('main');
    expect([await cluster.endsOf(tasks), cluster.runs()]).toEqual([ids, onceEach(ids)]);
  },
  LIMIT_MS,
);

it(
  'leaves its jobs to a worker that is paused, and ends those of one that has died',
  async () => {
    const cluster = await startCluster();
    const ids = idsOf('job', 20);
    const tasks = await cluster.queue(ids);
    await cluster.started(ids.length);
    const [paused, killed] = cluster.workers;
    paused.child.kill('SIGSTOP');
    await killed.kill();
    const replacement = await cluster.start('worker');
    await sleep(3 * LOCK_MS);
    paused.child.kill('SIGCONT');
    cluster.open('main');
    const ends = await cluster.endsOf(tasks);
    expect(ends.filter((end) => ids.includes(end))).toHaveLength(10);
    expect(ends.filter((end) => end.includes('It may have run'))).toHaveLength(10);
    expect([cluster.runs(), replacement.stderr]).toEqual([onceEach(ids), '']);
  },
  LIMIT_MS,
);

it(
  'runs no write again after Redis has restarted from an old snapshot',
  async () => {
    const cluster = await startCluster();
    const [blockers, writes] = [idsOf('blocker', 20), idsOf('write', 5)];
    const blocking = await cluster.queue(blockers, { gate: 'first' });
    await cluster.started(blockers.length);
    const finished = await cluster.queue(writes, { gate: 'first' });
    const running = await cluster.queue(['running']);
    const rebuilds = await cluster.queue(['index'], { name: 'rebuild' });
    await cluster.admin.save();
    cluster.open('first');
    await cluster.endsOf([...blocking, ...finished, ...rebuilds]);
    await cluster.redis.process.kill();
    await cluster.redis.start();

    for (const end of await cluster.endsOf([...blocking, ...finished]))
      expect(end).toContain('It may have run');
    cluster.open('main');
    const later = await cluster.queue(['later']);
    expect(await cluster.endsOf([...running, ...rebuilds, ...later])).toEqual([
      'running',
      'index for ann',
      'later',
    ]);
    expect(cluster.runs()).toEqual([
      ...onceEach([...blockers, ...writes, 'running', 'later']),
      'rebuild index',
      'rebuild index',
    ]);
  },
  LIMIT_MS,
);

it(
  "keeps every result when they fill Redis, and runs another user's tasks meanwhile",
  async () => {
    const cluster = await startCluster('--maxmemory', '16mb', '--maxmemory-policy', 'noeviction');
    const ids = idsOf('report', 40);
    const tasks = await cluster.queue(ids, { length: 500_000 });
    cluster.open('main');
    await until(() => cluster.workers.some(({ stdout }) => stdout.includes('short of memory')));

    const ofBob = await until(async () =>
      [await cluster.clientOf('bob').call('gated', { id: 'bob', gate: 'main', length: 5000 })].find(
        ({ taskId }) => taskId,
      ),
    );
    expect(await cluster.endsOf([ofBob], 'bob')).toEqual(['bob']);
    expect([await cluster.endsOf(tasks), cluster.runs()]).toEqual([ids, onceEach([...ids, 'bob'])]);
    expect(await cluster.admin.info('errorstats')).not.toContain('OOM');
  },
  LIMIT_MS,
);
