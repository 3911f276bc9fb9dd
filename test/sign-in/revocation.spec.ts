import { Keyv } from 'keyv';
import { defineTool } from 'nestjs-mcp-tools';

import { CLIENTS, connect, requestOf, send } from '../support/clients.js';
import { bearer, newClient } from '../support/oauth-by-hand.js';
import { openShop } from '../support/shop.js';
import { heldTool, SECRET, taskClient } from '../support/tasks.js';
import { aborted, deferred, never, until } from '../support/waiting.js';

const NO_LONGER = 'its user is no longer signed in';

async function withTwoUsers(options) {
  const shop = await openShop(options);
  const client = await newClient(shop.origin);
  return { ...shop, ann: await client.signIn('ann'), bob: await client.signIn('bob') };
}

describe('revoking a grant', () => {
  it("ends its running call, and no other user's", async () => {
    const { tool, run } = heldTool({ task: undefined });
    const { call, ann, bob, signIn } = await withTwoUsers({ tools: [tool] });
    const [anns] = [call(ann, 'held'), await run(0)];
    const [bobs, { finish }] = [call(bob, 'held'), await run(1)];
    await signIn.revoke('ann');
    finish('done');
    expect([await anns, await bobs]).toEqual([expect.stringContaining(NO_LONGER), 'done']);
  });

  it.each(CLIENTS)('ends a call of a %s client that waits for its user', async (kind) => {
    const ended = deferred();
    const tool = defineTool({
      name: 'ask',
      execute: (_input, { confirm }) => confirm('Sure?').catch(ended.resolve),
    });
    const { url, ann, signIn } = await withTwoUsers({ tools: [tool] });
    const onElicit = () => signIn.revoke('ann').then(never);
    (await connect(kind, url, { headers: bearer(ann), onElicit })).call('ask').catch(() => {});
    expect(await ended.promise).toMatchObject({ code: 'FORBIDDEN' });
  });

  it.each([[true], [false]])('ends its job, and starts none that waits (actAs: %s)', async (hasActAs) => {
    const { tool, run, runs } = heldTool();
    const actAs = hasActAs ? {} : { server: { actAs: undefined }, isOpen: true };
    const { url, origin, ann, signIn } = await withTwoUsers({
      tools: [tool],
      tasks: { concurrency: 1 },
      ...actAs,
    });
    const client = taskClient(url, bearer(ann));
    const tasks = [await client.call('held'), await client.call('held')];
    const { context } = await run();
    await signIn.revoke('ann');
    expect(await aborted(context.signal)).toMatchObject({ code: 'FORBIDDEN' });

    const again = taskClient(
      url,
      bearer(await (await newClient(origin, { client_id: context.auth.clientId })).signIn()),
    );
    for (const task of tasks) expect(JSON.stringify(await again.ended(task))).toContain(NO_LONGER);
    expect(runs).toHaveLength(1);
  });

  it('ends its stream of notifications', async () => {
    const { url, ann, signIn } = await withTwoUsers();
    const request = requestOf('modern', 'subscriptions/listen', {
      notifications: { toolsListChanged: true },
    });
    const stream = await send(url, request, { headers: bearer(ann) });
    await signIn.revoke('ann');
    expect(await stream.text()).toContain('acknowledged');
  });

  it('reaches a process that has the same store and no bus', async () => {
    const { tool, run } = heldTool({ task: undefined });
    const shared = { store: new Keyv(), server: { stateSecret: SECRET } };
    const { call, ann } = await withTwoUsers({ ...shared, tools: [tool] });
    const [running] = [call(ann, 'held'), await run()];
    await (await openShop(shared)).signIn.revoke('ann');
    expect(await running).toContain(NO_LONGER);
  });
});

describe('while the store is away', () => {
  it('a job waits with its start, and a running one goes on', async () => {
    const [{ tool, run, runs }, store] = [heldTool(), new Keyv()];
    const { url, ann, log } = await withTwoUsers({
      tools: [tool],
      tasks: { concurrency: 1 },
      store,
      server: { stateSecret: SECRET },
    });
    const client = taskClient(url, bearer(ann));
    const tasks = [await client.call('held'), await client.call('held')];
    const first = await run();
    store.get = () => Promise.reject(new Error('connection lost'));
    first.finish('first');
    await until(() => log.text().includes('The store is away'));
    expect(runs).toHaveLength(1);
    delete store.get;
    (await run(1)).finish('second');
    const ended = await Promise.all(tasks.map(client.ended));
    expect(ended.map(({ result }) => result.content[0].text)).toEqual(['first', 'second']);
  });
});
