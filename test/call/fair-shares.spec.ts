// No caller can take all of a limit that others need too.
import { defineTool } from 'nestjs-mcp-tools';
import { boot, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, requestOf, send, textOf } from '../support/clients.js';
import { EXITS } from '../support/exits.js';
import { ACCEPT, callOnce } from '../support/questions.js';
import { scriptedRemote } from '../support/remotes.js';
import { as } from '../support/user-upstream.js';
import { deferred, failureOf, never, until } from '../support/waiting.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const headersOf = (user) => ({ headers: { authorization: user } });
const asking = defineTool({ name: 'ask', confirm: true, execute: () => 'done' });

describe('one user leaves room for another', () => {
  it('among the open questions of 2026 clients', async () => {
    const { url } = await serve({ tools: [asking], limits: { maxOpenQuestions: 20 } });
    const results = [];
    while (results.length < 20) results.push((await callOnce(url, 'ask', {}, headersOf('greedy'))).result);
    expect(results.filter(({ requestState }) => requestState)).toHaveLength(15);
    expect(textOf(results.at(-1))).toMatch(/open questions. It is safe to try again/);
    expect((await callOnce(url, 'ask', {}, headersOf('ann'))).result).toHaveProperty('requestState');
  });

  it('among the open questions of 2025 clients', async () => {
    const { url } = await serve({ tools: [asking], limits: { maxOpenQuestions: 8, shutdownMs: 0 } });
    const greedy = await connect('legacy', url, { ...headersOf('greedy'), onElicit: never });
    const refusals = [];
    times(8, () =>
      greedy.call('ask').then(
        (result) => refusals.push(result),
        () => {},
      ),
    );
    await until(() => refusals.length === 2);
    const ann = await connect('legacy', url, { ...headersOf('ann'), onElicit: () => ACCEPT });
    expect(textOf(await ann.call('ask'))).toBe('done');
  });

  it('among the streams of notices', async () => {
    const { url } = await serve({ tools: [asking], limits: { maxStreams: 4 } });
    const controller = new AbortController();
    afterTest(() => controller.abort());
    const request = requestOf('modern', 'subscriptions/listen', {
      notifications: { toolsListChanged: true },
    });
    const responses = [];
    for (const user of ['greedy', 'greedy', 'greedy', 'greedy', 'ann'])
      responses.push(await send(url, request, { ...headersOf(user), signal: controller.signal }));
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 503, 200]);
  });

  it('among the large results, though a middleware keeps theirs waiting', async () => {
    const release = deferred();
    let parked = 0;
    const park = async (call, next) => {
      const result = await next();
      if (call.callerId === 'greedy') await (parked++, release.promise);
      return result;
    };
    const rows = defineTool({ name: 'rows', execute: () => times(20_000, (id) => ({ id })) });
    const { registry } = await boot({ tools: [rows], middleware: [park], limits: { maxPendingBytes: 1e6 } });
    const held = times(3, () => registry.call('rows', {}, as('greedy')));
    await until(() => parked > 0);
    expect([(await registry.call('rows', {}, as('ann'))).structuredContent.length, parked]).toEqual([
      20_000, 1,
    ]);
    release.resolve();
    await Promise.all(held);
  });

  it('among the calls to a remote', async () => {
    const release = deferred();
    const remote = await scriptedRemote({ 'tools/call': () => release.promise });
    const { registry } = await boot({ mcpServers: { far: { url: remote.url, maxConcurrent: 4 } } });
    const running = times(3, () => registry.call('far__t', {}, as('greedy')));
    await until(() => remote.count('tools/call') === 3);
    expect((await failureOf(registry.call('far__t', {}, as('greedy')))).message).toMatch(
      /maxConcurrent.*safe to retry/,
    );
    running.push(registry.call('far__t', {}, as('ann')));
    await until(() => remote.count('tools/call') === 4);
    release.resolve({ content: [] });
    await Promise.all(running);
  });

  it.each(['the FastMCP bridge', 'the SDK v1 bridge'])(
    'among the calls that come through %s',
    async (exit) => {
      const release = deferred();
      let started = 0;
      const stall = defineTool({ name: 'stall', execute: () => (started++, release.promise) });
      const app = await serve({ tools: [stall], limits: { maxCalls: 4 } });
      const [greedy, ann] = await Promise.all(
        ['greedy', 'ann'].map((user) => EXITS[exit].open(app, headersOf(user))),
      );
      const running = times(3, () => greedy('stall', {}));
      await until(() => started === 3);
      expect(await greedy('stall', {})).toMatch(/too many calls/);
      running.push(ann('stall', {}));
      await until(() => started === 4);
      release.resolve('done');
      expect(await Promise.all(running)).toEqual(times(4, () => 'done'));
    },
  );
});
