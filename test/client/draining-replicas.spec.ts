import { defineTool } from 'nestjs-mcp-tools';
import { boot, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { ERAS, textOf } from '../support/clients.js';
import { proxy } from '../support/proxy.js';
import { scriptedRemote } from '../support/remotes.js';
import { deferred, failureOf, until } from '../support/waiting.js';

/** A real replica that is shutting down, and stays so for the test, since it has a call to finish. */
async function drainingReplica() {
  const [started, finished] = [deferred(), deferred()];
  const replica = await serve({
    tools: [defineTool({ name: 'hold', execute: () => (started.resolve(), finished.promise) })],
  });
  afterTest(() => finished.resolve('done'));
  void replica.registry.call('hold');
  await started.promise;
  void replica.close();
  await until(
    async () =>
      (await fetch(replica.url).then(async (answer) => (await answer.body.cancel(), answer))).status === 503,
  );
  return replica;
}

async function start(protocol) {
  const state = { runs: 0, refusals: 0, isRefused: () => false };
  const healthy = await serve({
    tools: [
      defineTool({ name: 'work', execute: () => ++state.runs }),
      defineTool({ name: 'ask', execute: (_input, { confirm }) => (state.runs++, confirm('Sure?')) }),
    ],
  });
  const draining = await drainingReplica();
  const origin = await proxy((request) =>
    state.isRefused(request) ? (state.refusals++, draining.url) : healthy.url,
  );
  const { registry } = await boot({ mcpServers: { far: { url: `${origin}/mcp`, protocol, prefix: '' } } });
  return { state, registry };
}

describe.each(ERAS)('a %s call that a draining replica turns away', (protocol) => {
  it('is sent again, and runs once', async () => {
    const { state, registry } = await start(protocol);
    state.isRefused = () => state.refusals < 3;
    expect(textOf(await registry.call('work'))).toBe('1');
    expect(state).toMatchObject({ runs: 1, refusals: 3 });
  });

  it('gets past a balancer that keeps each connection on one replica', async () => {
    const { state, registry } = await start(protocol);
    let stuck;
    state.isRefused = ({ socket }) => socket === (stuck ??= socket);
    expect(textOf(await registry.call('work'))).toBe('1');
  });

  it('fails as UNAVAILABLE within its timeout if no replica takes it', async () => {
    const { state, registry } = await start(protocol);
    state.isRefused = () => true;
    expect(await failureOf(registry.call('work', {}, { timeoutMs: 1500 }))).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('(it is shutting down). It did not run.'),
    });
  });
});

it('sends an answer again that a draining replica turned away, and does not start the call anew', async () => {
  const { state, registry } = await start('modern');
  const onElicit = () => ((state.isRefused = () => state.refusals < 2), { action: 'accept', content: {} });
  expect(textOf(await registry.call('ask', {}, { onElicit }))).toBe('true');
  expect(state).toMatchObject({ runs: 1, refusals: 2 });
});

it('never repeats a call after any other 503', async () => {
  const remote = await scriptedRemote({
    'tools/call': (_params, response, { id }) =>
      void response
        .writeHead(503, { 'content-type': 'application/json', 'retry-after': '1' })
        .end(JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32000, message: 'Try again.' } })),
  });
  const { registry } = await boot({ mcpServers: { far: { url: remote.url } } });
  expect((await failureOf(registry.call('far__t'))).code).toBe('CONNECTION_LOST');
  expect(remote.count('tools/call')).toBe(1);
});

it.each(ERAS)(
  'a %s call that a busy replica turns away is UNAVAILABLE, and is not sent again',
  async (protocol) => {
    const [started, finished] = [deferred(), deferred()];
    let runs = 0;
    const execute = () => (runs++, started.resolve(), finished.promise);
    const { url } = await serve({
      tools: [defineTool({ name: 'hold', inputSchema: { type: 'object' }, execute })],
      limits: { maxPendingBytes: 30_000 },
    });
    const { registry } = await boot({ mcpServers: { far: { url, protocol } } });
    const args = { text: 'x'.repeat(20_000) };
    const first = registry.call('far__hold', args);
    await started.promise;
    expect(await failureOf(registry.call('far__hold', args))).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringMatching(/too busy/),
    });
    finished.resolve('done');
    expect([textOf(await first), runs]).toEqual(['done', 1]);
  },
);
