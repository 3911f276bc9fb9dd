// One contender in a process of its own. It reports its CPU time and memory to the parent on request.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONTENDERS } from './contenders.js';
import { toolsOf } from './workload.js';

const [name, platform, count] = process.argv.slice(2);
const { url } = await CONTENDERS[name](platform, toolsOf(Number(count)));

async function collectGarbage(pauseMs) {
  for (let round = 0; round < 4; round++) await sleep(pauseMs).then(globalThis.gc);
}

// A few full collections in an idle process make `process.nextTick` four times as slow for good. Any server gets there
// in time. Without this, only those contenders would that happen to collect during their boot.
process.nextTick(() => {});
await collectGarbage(5);

process.on('message', async (collect) => {
  if (collect === true) await collectGarbage(300);
  const { user, system } = process.cpuUsage();
  process.send({ cpu: user + system, ...process.memoryUsage() });
});
process.on('disconnect', () => process.exit());
process.send(url);
