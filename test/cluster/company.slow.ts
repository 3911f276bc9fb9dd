import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { defineTool, McpHealth } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';
import { RedisBus, RedisStore } from 'nestjs-mcp-tools/redis';
import { keyOf } from '../../lib/store/record.store.js';
import { digest } from '../../lib/support/text.js';
import { describeRevoking } from '../company/revoke-suite.js';
import { serve } from '../support/app.js';
import { approve } from '../support/authorization-server.js';
import { afterTest, folderWith } from '../support/cleanup.js';
import { post, requestOf, textOf } from '../support/clients.js';
import { oauthWorld } from '../support/oauth-gateway.js';
import { fixture, startNode, typescript } from '../support/processes.js';
import { SECRET, startRedis, taskClient } from '../support/tasks.js';
import { deferred, failureOf, until } from '../support/waiting.js';

const NEXT = 'the next secret of every replica of this test';

const onRedis = (url, stateSecret = SECRET) => ({
  store: new RedisStore(url),
  tasks: { queue: new BullMqQueue({ connection: url }) },
  server: { bus: new RedisBus(url), stateSecret },
});

/** The key that the store has while a replica refreshes this user's token. */
const turnKeyOf = (user) => keyOf('turn', digest(JSON.stringify(['crm', digest(`identified ${user}`)])));

describeRevoking('with jobs on Redis', async () => {
  const { url } = await startRedis();
  return () => onRedis(url);
});

it('reads a task that was stored under the previous secret, and reports on its queue', async () => {
  const redis = await startRedis();
  const tools = [defineTool({ name: 'job', task: true, execute: () => 'the result' })];
  const before = await serve({ tools, ...onRedis(redis.url) });
  const task = await taskClient(before.url).run('job');
  await before.close();
  const after = await serve({ tools, ...onRedis(redis.url, [NEXT, SECRET]) });
  expect(textOf((await taskClient(after.url).get(task)).result)).toBe('the result');

  const queue = async () => (await after.app.get(McpHealth).check())['mcp-queue'].status;
  expect(await queue()).toBe('up');
  await redis.process.kill();
  expect(await queue()).toBe('down');
}, 60_000);

it('says that it cannot decrypt a result whose secret it lacks, and leaves that for a replica which has it', async () => {
  const redis = await startRedis();
  const tools = [defineTool({ name: 'job', task: true, execute: () => 'the result' })];
  const old = onRedis(redis.url);
  const worker = await serve({ tools, ...onRedis(redis.url, [NEXT, SECRET]) });
  const front = await serve({ tools, ...old, tasks: { ...old.tasks, worker: false } });
  const task = await taskClient(front.url).call('job');
  await taskClient(worker.url).ended(task);
  // Closing waits until the queue has the job as ended.
  await worker.close();

  expect(await taskClient(front.url).get(task)).toMatchObject({
    status: 'failed',
    error: { message: expect.stringContaining('cannot decrypt its result') },
  });
  expect(front.log.text()).toContain('with a server.stateSecret that this replica lacks');
  const rotated = await serve({ tools, ...onRedis(redis.url, [SECRET, NEXT]) });
  expect(textOf((await taskClient(rotated.url).get(task)).result)).toBe('the result');
}, 60_000);

it('warns of tasks in memory in an app that has replicas, and of no others', async () => {
  const tools = [defineTool({ name: 'job', task: true, execute: () => 'the result' })];
  const { url } = await startRedis();
  const warns = async (options) => (await serve(options)).log.text().includes('keeps its tasks in memory');
  expect(await warns({ tools, ...onRedis(url), tasks: undefined })).toBe(true);
  expect(await warns({ ...onRedis(url), tasks: undefined })).toBe(false);
  expect(await warns({ tools, ...onRedis(url) })).toBe(false);
  expect(await warns({ tools })).toBe(false);
}, 60_000);

it('stores a refresh that Redis was away for, however long another replica has wanted the turn', async () => {
  const { startGateway, oauth, authority } = await oauthWorld();
  const redis = await startRedis('--appendonly', 'yes', '--appendfsync', 'always', '--dir', folderWith());
  const [one, other] = [
    await startGateway({ oauth }, onRedis(redis.url)),
    await startGateway({ oauth }, onRedis(redis.url)),
  ];
  await one.signIn('ann');
  await authority.expire(await other.call('ann', 'token'));
  authority.onRefreshed = () => redis.process.kill();
  expect((await failureOf(one.call('ann'))).code).toBe('UNAVAILABLE');
  authority.onRefreshed = undefined;
  // For longer than a silent holder keeps its turn.
  for (const end = Date.now() + 11_000; Date.now() < end; await sleep(500))
    expect((await failureOf(other.call('ann'))).code).toBe('UNAVAILABLE');
  await redis.start();
  await until(async () => (await other.call('ann').catch(() => {})) === 'ann');
  expect(authority.grants).toEqual(['authorization_code', 'refresh_token']);
}, 90_000);

it('keeps 50 users in their own accounts while tokens expire, the secret is rotated and a replica is killed', async () => {
  const { upstream, oauth, authority } = await oauthWorld({ tokenSeconds: 4 });
  const redis = await startRedis();
  const started = [];
  async function startReplica(stateSecret) {
    const env = { GATEWAY: JSON.stringify({ redis: redis.url, stateSecret, url: upstream.url, oauth }) };
    const replica = startNode(typescript(fixture('gateway-replica.ts')), { env });
    started.push(replica);
    return Object.assign(replica, { url: `${(await replica.printed(/Listening at (\S+)/))[1]}/mcp` });
  }
  const replicas = await Promise.all([startReplica(SECRET), startReplica(SECRET)]);
  const call = async (replica, user, name, args = {}) => {
    const request = requestOf('modern', 'tools/call', { name, arguments: args });
    const { message } = await post(replica.url, request, { headers: { 'x-user': user } });
    return message.result
      ? { ...message.result, text: textOf(message.result) }
      : { isError: true, text: message.error.message };
  };
  const signIn = async (user) => {
    const [link] = /http:\S+/.exec((await call(replicas[0], user, 'crm__connect')).text);
    expect(
      (await call(replicas[1], user, 'callback', { query: (await approve(link, user)).search })).isError,
    ).toBeUndefined();
  };
  const users = Array.from({ length: 50 }, (_, index) => `tenant-${index % 3}/user-${index}`);
  for (const user of users) await signIn(user);

  const [wrong, signedOut, refreshes] = [[], new Set(), new Map()];

  let trap;
  authority.onRefreshed = (user) => {
    refreshes.set(user, (refreshes.get(user) ?? 0) + 1);

    return trap?.(user);
  };
  let [isLoaded, succeeded] = [true, 0];
  const victim = 'the victim';
  const load = users.map(async (user) => {
    for (; isLoaded; await sleep(500)) {
      // Both replicas at once, so that both find the token expired. One that has gone answers nothing.
      for (const answer of await Promise.all(
        replicas.map((replica) => call(replica, user, 'crm__whoami').catch(() => {})),
      )) {
        if (answer?.isError && answer.text.includes('has to sign in')) signedOut.add(user);
        if (!answer || answer.isError) continue;
        if (answer.text === user) succeeded++;
        else wrong.push([user, answer.text]);
      }
    }
  });
  afterTest(() => ((isLoaded = false), Promise.all(load)));
  const everybodyRefreshes = () => {
    const before = new Map(refreshes);
    return until(
      () => users.every((user) => signedOut.has(user) || refreshes.get(user) > (before.get(user) ?? 0)),
      90_000,
    );
  };
  async function deploy(stateSecret) {
    for (const index of [0, 1]) {
      const old = replicas[index];
      replicas[index] = await startReplica(stateSecret);
      await old.kill('SIGTERM');
    }
    await everybodyRefreshes();
  }

  await everybodyRefreshes();
  await deploy([SECRET, NEXT]);
  await deploy([NEXT, SECRET]);
  expect([...signedOut]).toEqual([]);

  // The replica is killed once the victim's refresh token is spent, and before it has the new one.
  await signIn(victim);
  await authority.expire((await call(replicas[0], victim, 'crm__token')).text);
  const killed = deferred();
  trap = (user) => user === victim && replicas[0].kill().then(killed.resolve);
  void call(replicas[0], victim, 'crm__whoami').catch(() => {});
  await killed.promise;
  trap = undefined;
  const client = new Redis(redis.url);
  afterTest(() => client.disconnect());
  const turns = (await client.keys('*:turn:*')).join();
  const inTheMiddle = [victim, ...users].filter((user) => turns.includes(turnKeyOf(user)));
  expect(inTheMiddle).toContain(victim);
  replicas[0] = await startReplica([NEXT, SECRET]);
  await until(
    async () => (await call(replicas[1], victim, 'crm__whoami')).text.includes('has to sign in'),
    60_000,
  );
  await signIn(victim);
  expect((await call(replicas[0], victim, 'crm__whoami')).text).toBe(victim);
  await everybodyRefreshes();
  await deploy([NEXT]);
  isLoaded = false;
  await Promise.all(load);

  console.log(
    `${succeeded} calls, ${authority.grants.length} grants, and ${signedOut.size} signed out by the kill.`,
  );
  expect([wrong, [...signedOut].filter((user) => !inTheMiddle.includes(user))]).toEqual([[], []]);

  for (const user of users.filter((one) => !signedOut.has(one)))
    expect((await call(replicas[0], user, 'crm__whoami')).text).toBe(user);

  const keys = await client.keys('*');
  const outside = JSON.stringify([
    keys,
    await client.mget(keys),
    started.map(({ stdout, stderr }) => stdout + stderr),
  ]);
  expect(authority.issued.length).toBeGreaterThan(500);
  expect([oauth.clientSecret, ...authority.issued].filter((secret) => outside.includes(secret))).toEqual([]);
}, 400_000);
