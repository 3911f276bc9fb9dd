import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { settledHeap } from '../support/heap.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { isAlive } from '../support/processes.js';
import { realRemote } from '../support/remotes.js';
import { until } from '../support/waiting.js';

const SERVER = await precompiledFixture('remote-server.js', { bundlePackages: true });
const KINDS = ['stdio v1', 'stdio v2', 'http v1', 'http v2'];
const KILLS = 100;
const KILLS_PER_SAMPLE = 12;
const CALLERS_EACH = 4;

it(`keeps its promises while real servers are killed ${KILLS} times under concurrent calls`, async () => {
  const remotes = await Promise.all(KINDS.map((kind) => realRemote(kind, 0, SERVER)));
  const { registry, moduleRef, log } = await boot({
    mcpServers: Object.fromEntries(remotes.map(({ entry }, index) => [`s${index}`, entry])),
  });
  // Only compact records, so that the test itself does not make the heap grow.
  const CODES = ['never settled', 'ok', 'UNAVAILABLE', 'CONNECTION_LOST'];
  const outcomes = new Uint8Array(2_000_000);
  let calls = 0;
  let running = true;

  const caller = async (index) => {
    while (running && calls < outcomes.length) {
      const id = String(calls++);
      const outcome = await registry.call(`s${index}__write`, { id, ms: id % 20 }).then(
        (result) => (textOf(result) === id ? 'ok' : 'wrong'),
        ({ code }) => code,
      );
      if (!CODES.includes(outcome)) throw new Error(`Call ${id} ended as ${outcome}`);
      outcomes[id] = CODES.indexOf(outcome);
    }
  };
  const callers = Promise.all(
    remotes.flatMap((_remote, index) => Array.from({ length: CALLERS_EACH }, () => caller(index))),
  );
  callers.catch(() => {});

  const killAndWait = async (kill) => {
    const index = kill % remotes.length;
    const victim = String(remotes[index].journal.pids().at(-1));
    remotes[index].kill();
    await remotes[index].restart();
    let last;
    const isBack = () =>
      registry.call(`s${index}__pid`, {}, { timeoutMs: 10_000 }).then(
        (result) => (last = textOf(result)) !== victim,
        (error) => void (last = error.message),
      );
    await until(isBack, 30_000).catch(() => {
      throw new Error(
        `${KINDS[index]} did not come back from kill ${kill}: ${last}\n${log.lines.slice(-8).join('\n')}`,
      );
    });
  };
  const heaps = [];
  // Two servers are down at a time, while the other two go on answering. Most of a kill's time is the backoff.
  for (let kill = 0; kill < KILLS; kill += 2) {
    if (kill % KILLS_PER_SAMPLE === 0) heaps.push(await settledHeap());
    await Promise.all([killAndWait(kill), killAndWait(kill + 1)]);
  }
  // A leak shows in every step. Code that is loaded or compiled on first use shows in one or two.
  const steps = heaps
    .slice(1)
    .map((heap, index) => heap - heaps[index])
    .sort((a, b) => a - b);
  const growthPerKill = steps[steps.length >> 1] / KILLS_PER_SAMPLE;
  running = false;
  await callers;
  await moduleRef.close();

  const written = remotes.flatMap(({ journal }) =>
    journal.lines().filter((line) => line.startsWith('write')),
  );
  const ran = new Set(written);
  const idsThat = (code) =>
    [...outcomes.subarray(0, calls).keys()].filter((id) => CODES[outcomes[id]] === code);
  process.stderr.write(
    `${calls} calls: ${CODES.map((code) => `${idsThat(code).length} ${code}`).join(', ')}. Heap: ${Math.round(growthPerKill / 1000)} kB more for each kill.\n`,
  );

  expect(idsThat('never settled')).toEqual([]);
  expect(written.length).toBe(ran.size);
  expect(idsThat('ok').filter((id) => !ran.has(`write ${id}`))).toEqual([]);
  expect(idsThat('UNAVAILABLE').filter((id) => ran.has(`write ${id}`))).toEqual([]);
  expect(idsThat('CONNECTION_LOST').length).toBeGreaterThan(KILLS / 2);
  expect(remotes.slice(0, 2).flatMap(({ journal }) => journal.pids().filter(isAlive))).toEqual([]);
  expect(growthPerKill).toBeLessThan(40_000);
}, 900_000);
