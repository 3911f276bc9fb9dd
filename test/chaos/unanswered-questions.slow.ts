import { createInterface } from 'node:readline';
import { fixture, startNode, typescript } from '../support/processes.js';
import { callOnce } from '../support/questions.js';
import { until } from '../support/waiting.js';

it('leaves the heap where it was after 10,000 questions that time out', async () => {
  // All the questions are one caller's, who gets three quarters of the limit.
  const limits = { maxTotalMs: 10_000, maxOpenQuestions: 20_000 };
  const env = { PLATFORM: 'fastify', LIMITS: JSON.stringify(limits) };
  const replica = startNode(typescript(fixture('replica.ts')), { env });
  const [url] = await replica.printed(/http:\S+/);
  let [asked, released] = [0, 0];
  createInterface(replica.child.stdout).on('line', (line) => line.startsWith('release') && released++);
  const heapAfter = async (count) => {
    const goal = asked + count;
    const ask = async () => {
      while (asked < goal) {
        const { result } = await callOnce(url, 'pay', { arguments: { id: String(asked++) } });
        expect(result.resultType).toBe('input_required');
      }
    };
    await Promise.all(Array.from({ length: 16 }, ask));
    await until(() => released >= goal, 60_000);
    return (await fetch(new URL('/heap', url))).json();
  };

  const before = await heapAfter(2000);
  const growth = (await heapAfter(10_000)) - before;
  console.log(`The heap grew by ${Math.round(growth / 1000)} kB.`);
  // A call that stayed would hold its request, and so several kilobytes.
  expect(growth).toBeLessThan(2_000_000);
}, 300_000);
