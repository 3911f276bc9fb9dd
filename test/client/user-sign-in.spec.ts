import { McpNotifier } from 'nestjs-mcp-tools';
import { boot } from '../support/app.js';
import { approve } from '../support/authorization-server.js';
import { sharedBus } from '../support/bus.js';
import { CLIENTS, connect, ERAS, textOf } from '../support/clients.js';
import { oauthWorld } from '../support/oauth-gateway.js';
import { as } from '../support/user-upstream.js';
import { failureOf, until } from '../support/waiting.js';

const COMMON = ['crm__ask', 'crm__purge', 'crm__token', 'crm__whoami'];
const toolsOf = (user) => [...COMMON, `crm__${user}_only`].sort();
const noticesOf = ({ notices }) =>
  notices.filter(({ method }) => method.includes('tools/list_changed')).length;

async function start(entry, options) {
  const world = await oauthWorld();
  return { ...world, gateway: await world.startGateway(entry, options) };
}

async function listeningClient(kind, { url }, user, options) {
  const client = await connect(kind, url, { headers: as(user).request.headers, ...options });
  await (kind === 'modern' ? client.listen({ toolsListChanged: true }) : until(client.streams));
  return client;
}

describe.each(ERAS)('users who sign in to a %s server', (protocol) => {
  it('each get their own token, list, result and question', async () => {
    const { gateway, tokensOf } = await start({ protocol });
    const { code, signInUrl } = await failureOf(gateway.call('ann'));
    expect(code).toBe('FORBIDDEN');
    expect(await gateway.open('ann', await approve(signInUrl, 'ann'))).toBe(200);
    expect(await gateway.namesFor('bob')).toEqual([]);
    expect((await failureOf(gateway.call('bob'))).signInUrl).toEqual(expect.not.stringContaining(signInUrl));
    await gateway.signIn('bob');

    const users = ['ann', 'bob', 'bob', 'ann'];
    const forAll = (work) => Promise.all(users.map((user) => work(user)));
    expect(await forAll(gateway.call)).toEqual(users);
    expect(await forAll(gateway.namesFor)).toEqual(users.map(toolsOf));
    expect(await forAll((user) => gateway.call(user, 'token'))).toEqual(
      users.map((user) => tokensOf(user).access_token),
    );
    expect((await failureOf(gateway.call('bob', 'ann_only'))).code).toBe('TOOL_NOT_FOUND');

    const asked = [];
    const answers = await forAll(async (user) => {
      const onElicit = async ({ message }) => {
        asked.push([user, message]);
        await until(() => asked.length === users.length);
        return { action: 'accept', content: { word: user.toUpperCase() } };
      };
      return textOf(await gateway.registry.call('crm__ask', {}, { ...as(user), onElicit }));
    });
    expect(answers).toEqual(users.map((user) => `${user} said ${user.toUpperCase()}`));
    expect(asked.sort()).toEqual(users.toSorted().map((user) => [user, `Word of ${user}?`]));
    expect(gateway.log.text()).not.toMatch(/^(warn|error)/m);
  });

  it('share one refresh among their own calls, and with nobody else', async () => {
    const { gateway, authority, tokensOf } = await start({ protocol });
    for (const user of ['ann', 'bob']) await gateway.signIn(user);
    const before = { ann: tokensOf('ann'), bob: tokensOf('bob') };
    await authority.expire(before.ann.access_token);
    const used = await Promise.all(Array.from({ length: 20 }, () => gateway.call('ann', 'token')));
    expect(new Set(used)).toEqual(new Set([tokensOf('ann').access_token]));
    expect(tokensOf('ann').refresh_token).not.toBe(before.ann.refresh_token);
    expect(await gateway.call('bob', 'token')).toBe(before.bob.access_token);
    expect(authority.grants).toEqual(['authorization_code', 'authorization_code', 'refresh_token']);
  });

  it('are sent to sign in again once their own grant is revoked', async () => {
    const { gateway, authority, tokensOf } = await start({ protocol });
    for (const user of ['ann', 'bob']) await gateway.signIn(user);
    await authority.revoke(tokensOf('ann').refresh_token);
    const { code, signInUrl } = await failureOf(gateway.call('ann'));
    expect([code, tokensOf('ann')]).toEqual(['FORBIDDEN', undefined]);
    expect(await gateway.call('bob')).toBe('bob');
    expect(gateway.connections.status().crm.status).toBe('up');
    expect(await gateway.open('ann', await approve(signInUrl, 'ann'))).toBe(200);
    expect(await gateway.call('ann')).toBe('ann');
  });

  it('get a link for a scope that they lack, and keep their other tools meanwhile', async () => {
    const { gateway } = await start({ protocol });
    await gateway.signIn('ann');
    const { signInUrl } = await failureOf(gateway.call('ann', 'purge'));
    expect(await gateway.call('ann')).toBe('ann');
    expect(await gateway.open('ann', await approve(signInUrl, 'ann'))).toBe(200);
    expect(await gateway.call('ann', 'purge')).toBe('purged');
  });
});

it.each(CLIENTS)(
  "gives a %s client its user's link, and tells only that user of the new tools",
  async (kind) => {
    const { gateway } = await start();
    const onElicit = ({ message }) => ({ action: 'accept', content: { word: message } });
    const ann = await listeningClient(kind, gateway, 'ann', { onElicit });
    const bob = await listeningClient(kind, gateway, 'bob');
    expect([await ann.names(), await bob.names()]).toEqual([[], []]);
    const refusal = await ann.call('crm__whoami');
    expect(refusal.isError).toBe(true);
    expect(await gateway.open('ann', await approve(/http:\S+/.exec(textOf(refusal))[0], 'ann'))).toBe(200);

    await until(() => noticesOf(ann));
    expect([await ann.names(), await bob.names()]).toEqual([toolsOf('ann'), []]);
    expect(textOf(await ann.call('crm__ask'))).toBe('ann said Word of ann?');
    // A notice for all comes after any that was sent to Bob by mistake.
    gateway.app.get(McpNotifier).toolsChanged();
    await until(() => noticesOf(ann) === 2 && noticesOf(bob));
    expect(noticesOf(bob)).toBe(1);
  },
);

describe('a sign-in link', () => {
  it('is there before any tool is known, stays the same whatever its user does, and is gone afterwards', async () => {
    const { gateway } = await start();
    const links = await Promise.all([1, 2, 3].map(() => gateway.linkFor('ann')));
    const callback = await approve(links[0], 'ann');
    expect(await gateway.namesFor('ann')).toEqual([]);
    links.push((await failureOf(gateway.call('ann'))).signInUrl, await gateway.linkFor('ann'));
    expect(new Set(links).size).toBe(1);
    expect(await gateway.open('ann', callback)).toBe(200);
    expect(await gateway.linkFor('ann')).toBeUndefined();
  });

  it('outlasts the connection that made it, and the next one', async () => {
    const { gateway } = await start({ perUser: { idleMs: 20 } });
    const closed = () => until(() => gateway.connections.status().crm.users === 0);
    const link = await gateway.linkFor('ann');
    await closed();
    expect(await gateway.linkFor('ann')).toBe(link);
    await closed();
    expect(await gateway.open('ann', await approve(link, 'ann'))).toBe(200);
    await closed();
    expect(await gateway.call('ann')).toBe('ann');
  });

  it("is finished on another replica, which tells the user's clients on the first", async () => {
    const { startGateway } = await oauthWorld();
    const server = { bus: sharedBus(), stateSecret: 'a secret that all of the replicas share' };
    const [first, second] = [await startGateway({}, { server }), await startGateway({}, { server })];
    const ann = await listeningClient('modern', first, 'ann');
    expect(await ann.names()).toEqual([]);
    expect(await second.open('ann', await approve(await first.linkFor('ann'), 'ann'))).toBe(200);
    await until(() => noticesOf(ann));
    expect(await ann.names()).toEqual(toolsOf('ann'));
    expect(await first.call('ann')).toBe('ann');
  });

  it('is replaced once the store has let it expire', async () => {
    const { gateway, stored } = await start();
    const { signInUrl } = await failureOf(gateway.call('ann'));
    stored.delete('verifier/crm/ann');
    expect(await gateway.open('ann', await approve(signInUrl, 'ann'))).toBe(403);
    const next = (await failureOf(gateway.call('ann'))).signInUrl;
    expect(await gateway.open('ann', await approve(next, 'ann'))).toBe(200);
  });

  it('still works after its user has declined once', async () => {
    const { gateway } = await start();
    const link = await gateway.linkFor('ann');
    const { searchParams } = await approve(link, 'ann', { declines: true });
    expect(await failureOf(gateway.connections.finishAuth('crm', searchParams, as('ann')))).toMatchObject({
      code: 'FORBIDDEN',
      message: expect.stringContaining('access_denied'),
    });
    expect(await gateway.open('ann', await approve(link, 'ann'))).toBe(200);
  });

  it("leaves nothing of a user's old account when they sign in to another", async () => {
    const { gateway, stored } = await start({ protocol: 'legacy' });
    await gateway.signIn('ann');
    const { signInUrl } = await failureOf(gateway.call('ann', 'purge'));
    expect(await gateway.open('ann', await approve(signInUrl, 'bob'))).toBe(200);
    expect(await gateway.namesFor('ann')).toEqual(toolsOf('bob'));
    stored.delete('tokens/crm/ann');
    expect((await failureOf(gateway.call('ann'))).signInUrl).toMatch(/^http:/);
  });
});

describe('a callback', () => {
  it('cannot be finished as another user, with no user, or without its state', async () => {
    const { gateway, authority, tokensOf } = await start();
    await gateway.linkFor('bob');
    const callback = await approve(await gateway.linkFor('ann'), 'ann');
    const stateless = new URL(callback);
    stateless.searchParams.delete('state');
    expect([await gateway.open('bob', callback), await gateway.open('cy', callback)]).toEqual([403, 403]);
    expect([await gateway.open('ann', stateless), await gateway.open('cy', stateless)]).toEqual([403, 403]);
    expect((await failureOf(gateway.connections.finishAuth('crm', callback.searchParams))).code).toBe(
      'FORBIDDEN',
    );
    expect([authority.grants, tokensOf('bob')]).toEqual([[], undefined]);
    expect(await gateway.open('ann', callback)).toBe(200);
  });

  it("does not take one user's code with another's state", async () => {
    const { gateway, tokensOf } = await start();
    const mixed = await approve(await gateway.linkFor('ann'), 'ann');
    mixed.searchParams.set('state', new URL(await gateway.linkFor('bob')).searchParams.get('state'));
    expect([await gateway.open('bob', mixed), tokensOf('bob')]).toEqual([403, undefined]);
  });

  it('spends its code once, however often the browser sends it', async () => {
    const { gateway, authority } = await start();
    const callback = await approve(await gateway.linkFor('ann'), 'ann');
    expect((await Promise.all([1, 2, 3].map(() => gateway.open('ann', callback)))).sort()).toEqual([
      200, 403, 403,
    ]);
    expect([authority.grants, await gateway.call('ann')]).toEqual([['authorization_code'], 'ann']);
  });

  it('can be sent again if the authorization server was down', async () => {
    const { gateway, authority } = await start();
    const callback = await approve(await gateway.linkFor('ann'), 'ann');
    authority.fault = () => 503;
    const { code } = await failureOf(gateway.connections.finishAuth('crm', callback.searchParams, as('ann')));
    expect(code).toBe('UNAVAILABLE');
    authority.fault = undefined;
    expect(await gateway.open('ann', callback)).toBe(200);
  });
});

describe('a stored sign-in', () => {
  it('outlasts an authorization server that is down during a refresh', async () => {
    const { gateway, authority, tokensOf } = await start();
    await gateway.signIn('ann');
    await authority.expire(tokensOf('ann').access_token);
    authority.fault = () => 503;
    await failureOf(gateway.call('ann'));
    authority.fault = undefined;
    expect(await gateway.call('ann')).toBe('ann');
  });

  it('is refreshed by whichever replica needs it', async () => {
    const { gateway, startGateway, authority, tokensOf } = await start();
    const other = await startGateway();
    await gateway.signIn('ann');
    for (const replica of [other, gateway, other]) {
      await authority.expire(tokensOf('ann').access_token);
      expect(await replica.call('ann')).toBe('ann');
    }
    expect(authority.grants.slice(1)).toEqual(['refresh_token', 'refresh_token', 'refresh_token']);
  });

  it('is not wiped by a late refusal of the refresh token that it has replaced', async () => {
    const { gateway, authority, stored, tokensOf } = await start();
    for (const user of ['ann', 'spare']) await gateway.signIn(user);
    await authority.revoke(tokensOf('ann').refresh_token);
    authority.fault = () => void stored.set('tokens/crm/ann', tokensOf('spare'));
    expect(await gateway.call('ann')).toBe('spare');
  });
});

it('refuses one provider for all users', async () => {
  const { startGateway, providerOf, upstream } = await oauthWorld();
  const authProvider = providerOf('everybody');
  const mcpServers = {
    crm: { url: upstream.url, perUser: { key: ({ request }) => request?.user?.id }, authProvider },
  };
  await expect(boot({ mcpServers })).rejects.toThrow("would give one user's tokens to another");
  const gateway = await startGateway({ authProvider: () => authProvider });
  await gateway.signIn('ann');
  await failureOf(gateway.call('bob'));
  expect(gateway.log.text()).toContain("would give one user's tokens to another");
});
