// A thread that asks an app's plain route again and again, and tells the longest wait when it is told to stop.
import { once } from 'node:events';
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData as port } from 'node:worker_threads';

async function poll() {
  const sentAt = performance.now();
  const [response] = await once(get({ host: '127.0.0.1', port, path: '/plain' }), 'response');
  await once(response.resume(), 'end');
  if (response.statusCode !== 200) throw new Error(`The plain route answered ${response.statusCode}.`);
  return performance.now() - sentAt;
}

let isStopped = false;
parentPort.once('message', () => (isStopped = true));
for (let warmUp = 0; warmUp < 5; warmUp++) await poll();
parentPort.postMessage('ready');

let longest = 0;
do {
  await sleep(10);
  longest = Math.max(longest, await poll());
} while (!isStopped);
parentPort.postMessage(longest);
