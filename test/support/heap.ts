import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

/** The heap in use after collection. Finalizers run between collections, and free more. */
export async function settledHeap() {
  for (let round = 0; round < 3; round++) {
    await sleep(50);
    collect();
  }
  return process.memoryUsage().heapUsed;
}
