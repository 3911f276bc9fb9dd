import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { settledHeap } from '../support/heap.js';
import { realRemote } from '../support/remotes.js';
import { as, perUserEntry } from '../support/user-upstream.js';

it('keeps the pool and the heap within bounds when 10,000 users call in turn', async () => {
  const { entry } = await realRemote('http v2');
  const { registry, connections } = await boot({
    mcpServers: {
      far: perUserEntry(entry.url, {
        ...entry,
        perUser: { key: ({ request }) => request?.user?.id, max: 100 },
      }),
    },
  });
  let [visitors, mostOpen] = [0, 0];
  const visit = async () => {
    const user = `user${visitors++}`;
    const result = await registry.call('far__header', { name: 'authorization' }, as(user));
    if (textOf(result) !== `Bearer ${user}`) throw new Error(`${user} got ${textOf(result)}`);
    mostOpen = Math.max(mostOpen, connections.status().far.users);
  };
  const heapAfter = async (users) => {
    while (visitors < users) await Promise.all(Array.from({ length: 20 }, visit));
    return settledHeap();
  };

  const before = await heapAfter(1000);
  expect((await heapAfter(10_000)) - before).toBeLessThan(5e6);
  expect(mostOpen).toBe(100);
}, 300_000);
