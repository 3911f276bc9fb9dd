// One contender in a process of its own. It reports its CPU time and memory to the parent on request.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONTENDERS } from './contenders.js';
import { toolsOf } from './workload.js';

const [name, platform, count] = process.argv.slice(2);
const { url } = await CONTENDERS[name](platform, toolsOf(Number(count)));

process.on('message', async (collect) => {
  for (let round = 0; collect && round < 3; round++) await sleep(300).then(globalThis.gc);
  const { user, system } = process.cpuUsage();
  process.send({ cpu: user + system, ...process.memoryUsage() });
});
process.on('disconnect', () => process.exit());
process.send(url);
