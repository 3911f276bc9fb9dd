import { readFileSync } from 'node:fs';
import { Keyv } from 'keyv';
import { RedisStore } from 'nestjs-mcp-tools/redis';
import { boot } from '../support/app.js';
import { newBrowser, newClient } from '../support/oauth-by-hand.js';
import { fixture } from '../support/processes.js';
import { openShop, skipTime } from '../support/shop.js';
import { SECRET } from '../support/tasks.js';
import { failureOf, until } from '../support/waiting.js';
import { describeStore } from './store-suite.js';

/** A database for Keyv. `failsAt` says of each command whether it fails `'before'` or `'after'` it has had its effect. */
function mapDatabase(rows = new Map()) {
  const database = {
    rows,
    failsAt: () => undefined,
    connect: () =>
      new Keyv({
        get: command((key) => rows.get(key)),
        getMany: command((keys) => keys.map((key) => rows.get(key))),
        set: command((key, value) => void rows.set(key, value)),
        delete: command((key) => rows.delete(key)),
        clear() {},
      }),
    dump: () => JSON.stringify([...rows]),
    fail: () => (database.failsAt = () => 'before'),
    recover: () => (database.failsAt = () => undefined),
  };
  const command =
    (work) =>
    async (...given) => {
      const when = database.failsAt();
      const value = when === 'before' ? undefined : work(...given);
      if (when) throw new Error('connection lost');
      return value;
    };
  return database;
}

const shopOn = (store, options) => openShop({ store, server: { stateSecret: SECRET }, ...options });

describeStore('in memory', () => ({ connect: () => undefined }), { isDurable: false });
describeStore('on Keyv', () => mapDatabase());

describe('a store that fails', () => {
  it.each(['before', 'after'])(
    'signs nobody out, at whichever command of a refresh it goes (%s its effect)',
    async (when) => {
      const database = mapDatabase();
      const shop = await shopOn(database.connect());
      const client = await newClient(shop.origin);
      let tokens = await client.signIn();
      const statuses = new Set();
      for (let lastGood = 0, sent = Infinity; sent > lastGood; lastGood++) {
        sent = 0;
        database.failsAt = () => (++sent <= lastGood ? undefined : sent === lastGood + 1 ? when : 'before');
        const answer = await client.refresh(tokens);
        const count = sent;
        database.recover();
        statuses.add(answer.status);
        skipTime(60_000);
        tokens = await client.refresh(answer.error ? tokens : answer);
        expect(await shop.call(tokens)).toBe('orders of ann');
        sent = count + (count > lastGood ? 1 : 0);
      }
      expect([...statuses].sort()).toEqual([200, 503]);
    },
  );

  it('is not taken for an empty one by an adapter that hides its errors', async () => {
    const [rows, state] = [new Map(), { isAway: false }];
    const unlessAway =
      (work) =>
      (...given) =>
        state.isAway ? undefined : work(...given);
    const adapter = {
      get: unlessAway((key) => rows.get(key)),
      set: unlessAway((key, value) => void rows.set(key, value)),
      delete: unlessAway((key) => rows.delete(key)),
      clear() {},
    };
    const shop = await shopOn(new Keyv(adapter));
    const tokens = await (await newClient(shop.origin)).signIn();
    state.isAway = true;
    expect(await shop.call(tokens)).toBe(503);
  });
});

describe('the option store', () => {
  it('has Keyv remove the rows that have expired', async () => {
    const database = mapDatabase();
    const { origin } = await shopOn(database.connect());
    await newBrowser(origin).open((await newClient(origin)).link());
    expect(database.dump()).toContain('SignIn:');
    skipTime(2 * 86_400_000);
    await newClient(origin);
    await until(() => !database.dump().includes('SignIn:'));
  });

  it("keeps the hundred sign-ins of a user's that were used last", async () => {
    const shop = await openShop();
    const client = await newClient(shop.origin);
    const [oldest, idle] = [await client.signIn(), await client.signIn()];
    skipTime(1000);
    await client.refresh(oldest);
    for (let count = 0; count < 99; count++) await client.signIn();
    expect([await shop.call(oldest), await shop.call(idle)]).toEqual(['orders of ann', 401]);
  });

  it('keeps nothing of a refresh for longer than its access token lasts', async () => {
    const database = mapDatabase();
    const client = await newClient((await shopOn(database.connect())).origin);
    const lasting = () =>
      [...database.rows.values()].filter((row) => JSON.parse(row).expires > Date.now() + 86_400_000).length;
    let tokens = await client.signIn();
    const before = lasting();
    for (let count = 0; count < 20; count++) tokens = await client.refresh(tokens);
    expect([tokens.status, lasting()]).toEqual([200, before]);
  });

  it('opens the records of version 1', async () => {
    const { writtenAt, url, rows, clientId, tokens, open, cookie, code } = JSON.parse(
      readFileSync(fixture('formats/store-v1.json')),
    );
    skipTime(writtenAt - Date.now());
    const shop = await shopOn(mapDatabase(new Map(Object.entries(rows))).connect(), { url, way: 'own page' });
    const client = await newClient(shop.origin, { client_id: clientId });
    expect(await shop.call(tokens, 'orders_cancel', { id: '7' })).toBe('ann cancelled 7');
    expect(await shop.signIn.grants('ann')).toMatchObject([
      { client: { name: 'Test host' }, scopes: ['orders:write'] },
    ]);
    expect(await shop.call(await client.refresh(tokens))).toBe('orders of ann');
    expect(await shop.call(await client.exchange(code.code, code))).toBe('orders of bob');
    const answer = (await shop.signIn.approve(open, { userId: 'bob' })).replace(url, shop.origin);
    expect(
      (await newBrowser(shop.origin, new Map([cookie])).open(answer)).leftFor.searchParams.has('code'),
    ).toBe(true);
  });

  const server = { stateSecret: SECRET };
  it.each([
    [{ store: new Keyv() }, 'store needs server.stateSecret'],
    [{ store: new RedisStore('redis://127.0.0.1:1') }, 'store needs server.stateSecret'],
    [{ store: new Keyv(), server: { ...server, bus: { publish() {}, subscribe() {} } } }, 'Keyv cannot lock'],
    [{ store: new Map(), server }, 'store: expected a RedisStore'],
    [{ store: 'redis://localhost', server }, 'store: expected a RedisStore'],
  ])('stops the boot for wrong set-up %#', async (options, message) => {
    expect((await failureOf(boot(options))).message).toContain(message);
  });
});
