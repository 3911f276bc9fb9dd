import fc from 'fast-check';
import { holderNamed, Share, SharedLimit } from '../../lib/support/shared-limit.js';

it('a shared limit is never passed by two shares, and is whole again when all are given back', () => {
  const steps = fc.array(fc.tuple(fc.nat(7), fc.nat(120)), { maxLength: 60 });
  fc.assert(
    fc.property(steps, (resizes) => {
      const pool = new SharedLimit(100);
      const shares = Array.from(
        { length: 8 },
        (_, index) => new Share(pool, { holderNames: () => [`user ${index % 3}`, `tool ${index % 2}`] }),
      );
      for (const [index, amount] of resizes) {
        const before = shares[index].amount;
        const fits = shares[index].tryResize(amount);
        expect(shares[index].amount).toBe(fits ? amount : before);
        expect(pool.used).toBe(shares.reduce((sum, share) => sum + share.amount, 0));
        if (shares.filter((share) => share.amount > 0).length > 1) expect(pool.used).toBeLessThanOrEqual(100);
      }
      for (const share of shares) share.resize(0);
      expect([pool.used, pool.held.size]).toEqual([0, 0]);
    }),
    { numRuns: 500 },
  );
});

it('gives room to the shares that wait, in their order, and none to one that has given up', async () => {
  const pool = new SharedLimit(10);
  const [first, second, third, fourth] = Array.from({ length: 4 }, () => new Share(pool));
  const controller = new AbortController();
  first.resize(10);
  const waits = [second.whenResized(4, () => controller.signal), third.whenResized(4), fourth.whenResized(4)];
  controller.abort();
  first.resize(5);
  expect([await waits[0], await waits[1], pool.used, fourth.amount]).toEqual([false, true, 9, 0]);
  third.resize(0);
  expect([await waits[2], pool.waiting.size]).toEqual([true, 0]);
});

it('lets the holders that wait take turns', async () => {
  const pool = new SharedLimit(2);
  new Share(pool).resize(1);
  const served = [];
  const use = async (name) => {
    const share = new Share(pool, holderNamed(name));
    await share.whenResized(1);
    served.push(name);
    share.resize(0);
  };
  await Promise.all(['greedy', 'greedy', 'greedy', 'greedy', 'ann'].map(use));
  expect(served).toEqual(['greedy', 'greedy', 'ann', 'greedy', 'greedy']);
});
