import { keyOf, RecordStore } from '../../lib/store/record.store.js';
import { recordingLogger } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { newClient, register } from '../support/oauth-by-hand.js';
import { openShop, skipTime } from '../support/shop.js';
import { SECRET } from '../support/tasks.js';
import { failureOf, until } from '../support/waiting.js';

const several = (count, work) => Promise.all(Array.from({ length: count }, (_item, index) => work(index)));

async function recordsIn(store, secret = SECRET) {
  const records = new RecordStore(store, secret, recordingLogger());
  afterTest(() => records.close());
  await records.open();
  return records;
}

async function signedIn(store) {
  const shop = await openShop({ store, server: { stateSecret: SECRET } });
  const client = await newClient(shop.origin);
  return { ...shop, client, tokens: await client.signIn() };
}

/**
 * What holds for every store. `start` makes an empty database. It gives `connect`, which makes a value for the option
 * `store`, and for a durable one `dump`, `fail` and `recover`.
 */
export function describeStore(name, start, { isDurable = true } = {}) {
  describe(`a store ${name}`, () => {
    it('keeps a record until it is removed or expires', async () => {
      const records = await recordsIn((await start()).connect());
      const [key, brief] = [keyOf('Test', 'a'), keyOf('Test', 'b')];
      expect(await records.get(key)).toBeUndefined();
      await records.set(key, { text: 'ü😀\0' }, 60_000);
      await records.set(brief, 1, 1000);
      expect([await records.get(key), await records.has(brief)]).toEqual([{ text: 'ü😀\0' }, true]);
      await until(async () => !(await records.has(brief)));
      await records.delete(key);
      await records.delete(key);
      expect(await records.has(key)).toBe(false);
    });

    it('loses none of many changes at once, and gives a record to one taker', async () => {
      const { connect } = await start();
      const first = await recordsIn(connect());
      const replicas = [first, first.isShared ? await recordsIn(connect()) : first];
      const add = (count = 0) => ({ value: count + 1, ttlMs: 60_000 });
      await several(60, (index) => replicas[index % 2].update('count', add));
      expect((await several(6, (index) => replicas[index % 2].take('count'))).filter(Boolean)).toEqual([60]);
    });

    it('exchanges a code once, and ends its grant if it comes again', async () => {
      const shop = await signedIn((await start()).connect());
      const code = await shop.client.code();
      const answers = await several(5, () => shop.client.exchange(code));
      expect(answers.filter(({ error }) => error === 'invalid_grant')).toHaveLength(4);
      expect([await shop.call(answers.find(({ error }) => !error)), await shop.call(shop.tokens)]).toEqual([
        401,
        'orders of ann',
      ]);
    });

    it('takes a refresh that is sent twice, and ends the grant if an old token comes later', async () => {
      const { client, tokens, call } = await signedIn((await start()).connect());
      const [one, other] = await several(2, () => client.refresh(tokens));
      expect([await call(one), await call(other)]).toEqual(['orders of ann', 'orders of ann']);
      skipTime(11_000);
      const newest = await client.refresh(other);
      expect(await call(newest)).toBe('orders of ann');
      skipTime(11_000);
      expect((await client.refresh(one)).error).toBe('invalid_grant');
      expect([await call(newest), (await client.refresh(newest)).error]).toEqual([401, 'invalid_grant']);
    });

    it("lists a user's clients, and revokes one or all", async () => {
      const { client, tokens, call, signIn, origin } = await signedIn((await start()).connect());
      const second = await newClient(origin, { client_name: 'Second' });
      const [wider, others, bobs] = await Promise.all([
        client.signIn('ann', { scope: 'orders:write' }),
        second.signIn('ann'),
        client.signIn('bob'),
      ]);
      const grants = await signIn.grants('ann');
      expect(grants).toEqual([
        {
          id: expect.any(String),
          client: { id: client.id, name: 'Test host' },
          scopes: ['orders:write'],
          createdAt: expect.any(Date),
        },
        expect.objectContaining({ client: { id: second.id, name: 'Second' }, scopes: [] }),
      ]);
      const statuses = async () =>
        (await Promise.all([tokens, wider, others, bobs].map((one) => call(one)))).map(
          (answer) => answer !== 401,
        );
      await signIn.revoke('bob', grants[0].id);
      expect(await statuses()).toEqual([true, true, true, true]);
      await signIn.revoke('ann', grants[0].id);
      expect(await statuses()).toEqual([false, false, true, true]);
      const unused = await second.code();
      await signIn.revoke('ann');
      expect([await statuses(), await signIn.grants('ann')]).toEqual([[false, false, false, true], []]);
      expect([(await second.refresh(others)).error, (await second.exchange(unused)).error]).toEqual([
        'invalid_grant',
        'invalid_grant',
      ]);
    });

    it.each(['access_token', 'refresh_token'])(
      'lets a client, and no other, revoke by its %s',
      async (kind) => {
        const { client, tokens, call, origin } = await signedIn((await start()).connect());
        expect([(await (await newClient(origin)).revoke(tokens[kind])).status, await call(tokens)]).toEqual([
          200,
          'orders of ann',
        ]);
        expect([(await client.revoke(tokens[kind])).status, await call(tokens)]).toEqual([200, 401]);
      },
    );

    if (!isDurable) return;

    it('keeps its sign-ins through a restart, with no secret in the clear', async () => {
      const database = await start();
      const first = await signedIn(database.connect());
      const code = await first.client.code('bob');
      await failureOf(first.client.code('a password in the wrong field'));
      const { client_secret } = await register(first.origin, {
        token_endpoint_auth_method: 'client_secret_post',
      });
      await first.close();

      const second = await openShop({
        store: database.connect(),
        server: { stateSecret: SECRET },
        url: first.origin,
      });
      const bobs = await first.client.exchange(code, {}, second.origin);
      expect([await second.call(first.tokens), await second.call(bobs)]).toEqual([
        'orders of ann',
        'orders of bob',
      ]);
      const written = [await database.dump(), first.log.text(), second.log.text()].join();
      expect(written).toContain('AccessToken:');
      for (const secret of [
        code,
        bobs.access_token,
        bobs.refresh_token,
        client_secret,
        'password of',
        'wrong field',
        'Test host',
      ])
        expect(written).not.toContain(secret);
    });

    it('answers 503 while it is away, and signs nobody out', async () => {
      const database = await start();
      const { client, tokens, call, signIn, log } = await signedIn(database.connect());
      await database.fail();
      expect(await call(tokens)).toBe(503);
      for (const answer of [await client.refresh(tokens), await client.revoke(tokens.access_token)])
        expect([answer.status, answer.error, answer.headers.get('retry-after')]).toEqual([
          503,
          'temporarily_unavailable',
          '5',
        ]);
      expect((await fetch(client.link(), { redirect: 'manual' })).status).toBe(503);
      expect((await failureOf(signIn.revoke('ann'))).getStatus()).toBe(503);

      await database.recover();
      await until(async () => (await call(tokens)) === 'orders of ann');
      expect(await call(await client.refresh(tokens))).toBe('orders of ann');
      expect(log.text().match(/The store is \w+/g)).toEqual(['The store is away', 'The store is back']);
    });
  });
}
