import { findAll } from '../load/support/cases.js';
import { contender, load, median, race, ROUNDS, start } from './harness.js';
import { setUps } from './set-ups.js';
import { startUp } from './start-up.js';
import { taskCost, taskWorkers } from './tasks.js';

const ERAS = ['legacy', 'modern'];
const WAYS = ['http', 'stdio'].flatMap((transport) => ERAS.map((era) => [transport, era]));

/** Sessions exist only in the legacy era. FastMCP has a server of its own, and no other era. */
function field(platform, more) {
  return [
    ...ERAS.flatMap((era) => ['ours', 'mcp-nest', 'sdk'].map((name) => ({ name, era }))),
    { name: 'mcp-nest, sessions', era: 'legacy' },
    { name: 'fastmcp, sessions', era: 'legacy' },
  ].map((spec) => ({ ...spec, platform, ...more }));
}

const calls = (platform) => race([{ name: 'route', platform }, ...field(platform)], 'call');

/** The CPU time of a call in each of several rounds, for callers of `probes/remote-call.js`. Each name is a process. */
async function remoteTurns(names, transport, era) {
  const server = transport === 'http' && (await start('./servers/main.js', ['ours', 'fastify', 10]));
  const count = server ? 400 : 3000;
  const callers = [];
  for (const who of names)
    callers.push({
      turns: [],
      ...(await start('./probes/remote-call.js', [who, era, server ? server.first : 'stdio'])),
    });
  for (const caller of callers) await caller.ask(25 * count);
  for (let round = 0; round < ROUNDS; round++)
    for (const caller of callers) caller.turns.push(await caller.ask(count));
  await Promise.all([...callers, server].map((process) => process.stop?.()));
  return callers.flatMap(({ turns }) => turns[0].map((_first, index) => turns.map((turn) => turn[index])));
}

async function remoteCall([transport, era]) {
  const [ours, sdk] = (await remoteTurns(['ours', 'sdk'], transport, era)).map(median);
  return { transport, era, ours, sdk };
}

/** In one process, since two that run the same code differ by more than these callers do. */
async function userCall([transport, era]) {
  const [shared, user] = (await remoteTurns(['shared,user'], transport, era)).map(median);
  return { transport, era, shared, user };
}

async function openUsers(era) {
  const [users, tools] = [1000, 50];
  const server = await start('./servers/main.js', ['ours, unlike tools', 'fastify', tools]);
  const { first } = await start('./probes/open-users.js', [era, server.first, users, tools]);
  await server.stop();
  return { era, users, tools, ...first };
}

async function boot(tools) {
  const runs = [];
  for (let round = 0; round < 3; round++) runs.push((await start('./probes/boot.js', [tools])).first);
  return { tools, ms: median(runs.map(({ ms }) => ms)), heap: median(runs.map(({ heap }) => heap)) };
}

async function routeTool(platform) {
  const specs = [{ name: 'rest route' }, ...ERAS.map((era) => ({ name: 'route tool', era }))];
  const [rest, legacy, modern] = await race(
    specs.map((spec) => ({ ...spec, platform })),
    'callRoute',
  );
  return { platform, rest: rest.cpu, legacy: legacy.cpu, modern: modern.cpu };
}

async function routeBoot() {
  const runs = { unmarked: [], marked: [] };
  for (let round = 0; round < 9; round++)
    for (const kind in runs) runs[kind].push((await start('./probes/route-boot.js', [kind])).first);
  const medians = (key) => ({
    unmarked: median(runs.unmarked.map((run) => run[key])),
    marked: median(runs.marked.map((run) => run[key])),
  });
  return { process: medians('processMs'), nest: medians('ms') };
}

/** Of 200,000 calls, one in ten fails and one in a hundred is aborted. */
async function longRun(name) {
  const server = await contender({ name, platform: 'fastify', era: 'modern', env: { TROUBLE: '1' } });
  let calls = 0;
  const work = async () => {
    const kind = calls++ % 100;
    if (kind > 10) return server.call();
    if (kind > 0)
      return (
        (await server.request('tools/call', { name: 'fail' })).isError ||
        Promise.reject(new Error('No failure'))
      );
    return server.request('tools/call', { name: 'slow' }, AbortSignal.timeout(20)).then(
      () => Promise.reject(new Error('No abort')),
      () => {},
    );
  };
  await load(work, (done) => done < 10_000);
  const before = await server.usage(true);
  await load(work, (done) => done < 200_000);
  const [{ rss }, after] = [await server.usage(), await server.usage(true)];
  await server.stop();
  return { name, growth: after.heapUsed - before.heapUsed, rss };
}

async function inTurn(items, measure) {
  const results = [];
  for (const item of items) results.push(await measure(item));
  return results;
}

/** The medians of three runs of a load case. */
async function totalsOf({ run }, scale) {
  const runs = await inTurn([1, 2, 3], () => run(scale));
  return Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(runs.map((one) => one[key]))]));
}

async function growth(work) {
  const [usual, tenfold] = await inTurn([1, 10], (scale) => totalsOf(work, scale));
  return {
    name: work.name,
    ms: usual.cpuMs,
    bytes: usual.allocated,
    tenfoldMs: tenfold.cpuMs,
    tenfoldBytes: tenfold.allocated,
  };
}

async function loadDocument(operations) {
  const runs = await inTurn(
    [1, 2, 3, 4, 5],
    async () => (await start('./probes/openapi.js', [operations])).first,
  );
  return { operations, ms: median(runs.map(({ ms }) => ms)), heap: median(runs.map(({ heap }) => heap)) };
}

export const MEASUREMENTS = {
  fastify: () => calls('fastify'),
  express: () => calls('express'),
  setUps,
  scale: () =>
    race(
      [10, 10_000].map((tools) => ({ name: 'ours', platform: 'fastify', era: 'modern', tools })),
      'call',
      50_000,
    ),
  list: () =>
    race(
      [{ name: 'prepared', platform: 'fastify', tools: 1000 }, ...field('fastify', { tools: 1000 })],
      'list',
    ),
  local: async () => (await start('./probes/local-call.js', [])).first,
  search: async () => (await start('./probes/search.js', [])).first,
  remote: () => inTurn(WAYS, remoteCall),
  userCalls: () => inTurn(WAYS, userCall),
  openUsers: () => inTurn(ERAS, openUsers),
  startUp,
  boot: () => inTurn([100, 1000, 10_000], boot),
  memory: () => inTurn(['ours', 'mcp-nest'], longRun),
  routes: () => inTurn(['fastify', 'express'], routeTool),
  routeBoot,
  documents: () => inTurn([1000, 10_000], loadDocument),
  taskCost: () => inTurn(['queued', 'awaited'], taskCost),
  taskWorkers,
  load: async () =>
    inTurn(await findAll('cases'), async (work) => ({
      name: work.name,
      ...(await work.run()),
    })),
  growth: async () => inTurn(await findAll('growth'), growth),
};
