import fc from 'fast-check';
import { Share, SharedLimit } from '../../lib/support/shared-limit.js';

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
