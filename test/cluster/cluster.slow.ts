import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import { RedisBus } from 'nestjs-mcp-tools/redis';
import { afterTest } from '../support/cleanup.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { freePort, startNode, startProcess } from '../support/processes.js';
import { roundRobin } from '../support/proxy.js';
import { answerTo, callOnce } from '../support/questions.js';
import { startRedis } from '../support/tasks.js';
import { failureOf, until } from '../support/waiting.js';

const REPLICA = await precompiledFixture('replica.ts', { bundlePackages: true });

const onElicit = () => ({ action: 'accept', content: {} });

async function startCluster({ redisFirst = true } = {}) {
  const port = await freePort();
  const startRedis = async () => {
    cluster.redis = startProcess('redis-server', ['--port', port, '--bind', '127.0.0.1', '--save', '']);
    await cluster.redis.printed(/Ready to accept/);
  };
  const cluster = { startRedis, port };
  if (redisFirst) await startRedis();
  cluster.replicas = ['express', 'fastify'].map((PLATFORM) =>
    startNode([REPLICA], {
      env: { PLATFORM, REDIS_URL: `redis://127.0.0.1:${port}` },
    }),
  );
  cluster.targets = await Promise.all(
    cluster.replicas.map(async (replica) => (await replica.printed(/http:\S+/))[0]),
  );
  cluster.url = await roundRobin(cluster.targets);
  cluster.output = () => cluster.replicas.map(({ stdout }) => stdout).join('');
  return cluster;
}

async function listen(client, kind) {
  if (kind === 'modern')
    return client.listen({ toolsListChanged: true, resourceSubscriptions: ['docs://news'] });
  await until(client.streams);
  await client.subscribeResource({ uri: 'docs://news' });
}

/** A question, its answer, a call and its cancellation each go to the next replica. */
async function expectAllToWork(client, cluster) {
  for (let round = 0; round < 2; round++) {
    expect(textOf(await client.call('ask'))).toBe('true');
    const [id, controller] = [randomUUID(), new AbortController()];
    await failureOf(
      client.call('wait', { id }, { signal: controller.signal, onprogress: () => controller.abort() }),
    );
    await until(() => cluster.output().includes(`cancelled ${id}`));
  }
  // From every replica, whichever holds the stream.
  for (const target of cluster.targets) {
    client.notices.length = 0;
    await (await connect('modern', target)).call('announce');
    await until(() =>
      ['tools/list_changed', 'resources/updated'].every((name) =>
        client.notices.some(({ method }) => method.endsWith(name)),
      ),
    );
  }
}

const pidsSeenBy = async (client) =>
  new Set([textOf(await client.call('pid')), textOf(await client.call('pid'))]);
const redisIsBack = (cluster) =>
  Promise.all(cluster.replicas.map((replica) => replica.printed(/Redis is back/)));

describe.each(CLIENTS)('a %s client of two replicas', (kind) => {
  it('gets confirmations, progress, cancellation and notices, through a Redis restart and the loss of a replica', async () => {
    const cluster = await startCluster();
    const client = await connect(kind, cluster.url, { onElicit });
    const subscription = await listen(client, kind);
    expect((await pidsSeenBy(client)).size).toBe(2);
    await expectAllToWork(client, cluster);

    await cluster.redis.kill();
    await Promise.all(cluster.replicas.map((replica) => replica.printed(/Redis is away/)));
    expect((await pidsSeenBy(client)).size).toBe(2);
    const askedInOutage = client.call('ask');
    await cluster.startRedis();
    await redisIsBack(cluster);
    expect(textOf(await askedInOutage)).toBe('true');
    await expectAllToWork(client, cluster);

    await subscription?.close();
    cluster.targets.pop();
    await cluster.replicas[1].kill();
    if (kind === 'modern') await listen(client, kind);
    // A 2025 client opens its stream again by itself, if it was on the lost replica.
    client.notices.length = 0;
    await until(async () => (await client.call('announce')) && client.notices.length);
    await expectAllToWork(client, cluster);
    expect(await cluster.replicas[0].kill('SIGTERM')).toBe('SIGTERM');
  }, 120_000);
});

it('resumes a call with an answer from another replica, and starts it again once its own is killed', async () => {
  const { replicas, targets } = await startCluster();
  const pay = (index, id, more) => callOnce(targets[index], 'pay', { arguments: { id }, ...more });
  const stepsOf = (index, id) => replicas[index].stdout.match(new RegExp(`^\\w+(?= ${id}$)`, 'gm')) ?? [];
  const expectSteps = async (index, id, steps) => {
    await until(() => stepsOf(index, id).length >= steps.length);
    expect(stepsOf(index, id)).toEqual(steps);
  };

  const first = answerTo(await pay(0, 'one'));
  expect(textOf((await pay(1, 'one', first)).result)).toBe(String(replicas[0].child.pid));
  await expectSteps(0, 'one', ['begin', 'paid', 'release']);

  const second = answerTo(await pay(0, 'two'));
  await replicas[0].kill();
  expect(textOf((await pay(1, 'two', second)).result)).toBe(String(replicas[1].child.pid));
  for (const [id, answer] of [
    ['one', first],
    ['two', second],
  ])
    expect((await pay(1, id, answer)).error.code).toBe(-32602);
  await expectSteps(1, 'two', ['begin', 'paid', 'release']);
  expect([stepsOf(0, 'two'), stepsOf(1, 'one')]).toEqual([['begin'], []]);
}, 120_000);

it('waits for a replica that is paused, and runs the code before its question once', async () => {
  const { replicas, targets } = await startCluster();
  const pay = (index, more) => callOnce(targets[index], 'pay', { arguments: { id: 'one' }, ...more });
  const answer = answerTo(await pay(0));
  replicas[0].child.kill('SIGSTOP');
  expect(textOf((await pay(1, answer)).result)).toContain('safe to send again');
  const again = pay(1, answer);
  setTimeout(() => replicas[0].child.kill('SIGCONT'), 2500);
  expect(textOf((await again).result)).toBe(String(replicas[0].child.pid));
  expect(replicas[1].stdout).not.toContain('begin one');
}, 120_000);

it('keeps the buses of two apps apart by the keyPrefix of ioredis', async () => {
  const { url, port } = await startRedis();
  const heard = [];
  const buses = [
    `${url}?keyPrefix=a:`,
    { host: '127.0.0.1', port, keyPrefix: 'a:' },
    { host: '127.0.0.1', port, keyPrefix: 'b:' },
  ].map((connection) => new RedisBus(connection));
  afterTest(() => Promise.all(buses.map((bus) => bus.close())));
  for (const [index, bus] of buses.entries()) await bus.subscribe((text) => heard.push(`${index} ${text}`));
  buses[0].publish('from a');
  await until(() => heard.length >= 2);
  buses[2].publish('from b');
  await until(() => heard.includes('2 from b'));
  expect(heard.sort()).toEqual(['0 from a', '1 from a', '2 from b']);
});

it('boots without Redis, and joins up when it comes', async () => {
  const cluster = await startCluster({ redisFirst: false });
  const client = await connect('v1', cluster.url, { onElicit });
  expect((await pidsSeenBy(client)).size).toBe(2);
  await cluster.startRedis();
  await redisIsBack(cluster);
  await listen(client, 'v1');
  await expectAllToWork(client, cluster);
}, 120_000);

it('says so when Redis drops a subscriber, or refuses to publish', async () => {
  const cluster = await startCluster();
  const admin = new Redis({ host: '127.0.0.1', port: cluster.port });
  afterTest(() => admin.disconnect());
  const output = () => cluster.replicas.map(({ stdout, stderr }) => stdout + stderr).join('');
  await admin.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await until(() => /Redis is away.*Redis is back/s.test(output()));

  await admin.call('ACL', 'SETUSER', 'default', '-publish');
  const client = await connect('legacy', cluster.url, { onElicit });
  await client.transport.terminateSession();
  await until(() => output().includes('Redis refuses to publish'));
});
