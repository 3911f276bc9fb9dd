import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { folderWith } from '../support/cleanup.js';
import { textOf } from '../support/clients.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { startNode } from '../support/processes.js';
import { newJournal } from '../support/remotes.js';
import { startRedis, taskClient } from '../support/tasks.js';
import { until } from '../support/waiting.js';

const REPLICA = await precompiledFixture('task-replica.ts', { bundlePackages: true });

const TASKS = 500;

async function startReplica(env) {
  const replica = startNode([REPLICA], { env });
  return Object.assign(replica, { url: (await replica.printed(/http:\S+/))[0] });
}

it(`ends each of ${TASKS} accepted tasks and repeats no write, while fronts, workers and Redis are killed`, async () => {
  const [folder, journal] = [folderWith(), newJournal()];
  const redis = await startRedis('--appendonly', 'yes', '--appendfsync', 'always', '--dir', folder);
  const start = (ROLE) => startReplica({ ROLE, REDIS_URL: redis.url, ...journal.env });
  const replicas = {
    front: [await start('front'), await start('front')],
    worker: [await start('worker'), await start('worker')],
  };
  const replace = async (role, index, signal) => {
    await replicas[role][index].kill(signal);
    replicas[role][index] = await start(role);
  };
  const restartRedis = () =>
    redis.process
      .kill()
      .then(() => sleep(500))
      .then(redis.start);
  const faults = [
    () => replace('worker', 0),
    () => replace('front', 0),
    restartRedis,
    () => replace('worker', 1, 'SIGTERM'),
    () => replace('front', 1, 'SIGTERM'),
    () => Promise.all([replace('worker', 0), restartRedis()]),
    () => replace('worker', 1),
  ];

  let sent = 0;
  const clientOf = ({ token }) => taskClient(replicas.front[sent++ % 2].url, { authorization: token });
  const accepted = [];
  const queue = async (count) => {
    for (const goal = accepted.length + count; accepted.length < goal; await sleep(10)) {
      // A new id for each attempt, since one that got no answer may have been stored.
      const task = {
        id: `job${sent}`,
        name: sent % 3 ? 'write' : 'rebuild',
        token: `Bearer top-secret-${sent % 7}`,
      };
      const answer = await clientOf(task)
        .call(task.name, { id: task.id })
        .catch(() => undefined);
      if (answer?.taskId) accepted.push({ ...task, taskId: answer.taskId });
    }
  };
  await queue(TASKS - faults.length * 65);
  for (const fault of faults) await Promise.all([queue(15).then(fault), sleep(200)]).then(() => queue(50));
  expect(accepted).toHaveLength(TASKS);

  const runs = new Map();
  const ends = [];
  for (const task of accepted) {
    const hasEnded = (state) => state && state.status !== 'working';
    ends.push(await until(async () => [await clientOf(task).get(task)].find(hasEnded), 60_000));
  }
  for (const line of journal.lines()) runs.set(line, (runs.get(line) ?? 0) + 1);

  expect([...runs].filter(([line, times]) => line.startsWith('write') && times > 1)).toEqual([]);
  for (const [index, { name, id, token }] of accepted.entries()) {
    const { status, result, error } = ends[index];
    if (name === 'write' && status === 'failed') expect(error.message).toContain('It may have run');
    else expect([textOf(result), runs.has(`${name} ${id}`)]).toEqual([`${id} for ${token}`, true]);
  }
  // The faults have hit running jobs of both kinds.
  const failed = ends.filter(({ status }) => status === 'failed').length;
  const repeated = [...runs.values()].filter((times) => times > 1).length;
  expect(Math.min(failed, repeated)).toBeGreaterThan(0);
  expect(failed).toBeLessThanOrEqual(60);

  // The append-only file has every command that changed anything.
  const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.aof'));
  const everStored = files.map((name) => readFileSync(join(folder, name), 'latin1')).join('');
  expect(everStored).toContain(accepted[0].taskId);
  expect(everStored).not.toMatch(/top-secret|Bearer |"job\d/);
  console.log(`${TASKS - failed} completed, ${failed} failed as interrupted, ${repeated} ran again`);
}, 240_000);

it.each(['is there', 'has gone', 'never came'])('lets a worker exit when Redis %s', async (state) => {
  const redis = await startRedis();
  if (state === 'never came') await redis.process.kill();
  const worker = await startReplica({ ROLE: 'worker', REDIS_URL: redis.url });
  await taskClient(worker.url).call('wait', { ms: 1500 });
  if (state === 'has gone') await redis.process.kill();
  expect(await worker.kill('SIGTERM')).toBe(0);
  expect(worker.stderr).not.toMatch(/Unhandled|ECONNREFUSED.*\n\s+at /);
});
