import { stat } from 'node:fs/promises';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { isAlive } from '../support/processes.js';
import { realRemote, REMOTE_KINDS } from '../support/remotes.js';
import { failureOf, until } from '../support/waiting.js';

async function start(kind, options) {
  const remote = await realRemote(kind);
  const booted = await boot({ mcpServers: { far: { ...remote.entry, ...options } } });
  const call = async (name, args, callOptions) =>
    textOf(await booted.registry.call(`far__${name}`, args, callOptions));
  return { ...booted, remote, call };
}

describe.each(REMOTE_KINDS)('a real server over %s', (kind) => {
  it('has its era detected, and passes on progress, cancellation, questions and changes', async () => {
    const { call, connections, registry, remote, moduleRef } = await start(kind);
    if (kind !== 'stdio v2')
      expect(connections.status().far.protocol).toBe(kind.endsWith('v1') ? '2025-11-25' : '2026-07-28');

    const controller = new AbortController();
    expect(
      (await failureOf(call('wait', {}, { signal: controller.signal, onProgress: () => controller.abort() })))
        .code,
    ).toBe('ABORTED');
    await until(() => remote.journal.lines().includes('cancelled'));
    expect((await failureOf(call('wait', {}, { timeoutMs: 100 }))).code).toBe('TIMEOUT');

    expect(
      await call(
        'ask',
        {},
        { onElicit: ({ message }) => ({ action: 'accept', content: { name: `Ann, ${message}` } }) },
      ),
    ).toBe('Ann, Name?');
    expect((await failureOf(call('ask'))).message).toContain('Pass onElicit');

    await call('grow');
    await until(() => registry.get('far__grown'));
    await moduleRef.close();
    if (kind === 'http v1') expect(remote.journal.lines()).toContain('goodbye');
    if (kind.startsWith('stdio')) expect(remote.journal.pids().map(isAlive)).toEqual([false]);
  });

  it('refuses a result over the limit, and answers the next call', async () => {
    const { call, remote } = await start(kind, { maxResultBytes: 1000 });
    for (const size of [2000, 12_000_000])
      expect((await failureOf(call('large', { size }))).code).toBe('RESULT_TOO_LARGE');
    expect(await call('large', { size: 3 })).toBe('xxx');
    expect(remote.journal.pids()).toHaveLength(1);
  });

  it('reports a crash during a call, never replays it, and comes back', async () => {
    const { call, remote, connections } = await start(kind);
    const error = await failureOf(call('crash'));
    expect(error).toMatchObject({
      code: 'CONNECTION_LOST',
      message: expect.stringContaining(kind.startsWith('stdio') ? 'exit code 3' : 'server "far"'),
    });
    await remote.restart();
    const pids = await Promise.all(
      Array.from({ length: 10 }, () => until(() => call('pid').catch(() => {}))),
    );
    expect(new Set(pids)).toEqual(new Set([String(remote.journal.pids()[1])]));
    expect(remote.journal.lines().filter((line) => line === 'crash')).toHaveLength(1);
    expect(connections.status().far).toMatchObject({ status: 'up', state: 'ready' });
  });
});

describe.each(['http v1', 'http v2', 'sse v1'])('50 users at once over %s', (kind) => {
  it('each send their own Authorization, and no token is logged', async () => {
    const headers = async ({ auth }) => ({ Authorization: `Bearer ${auth?.token ?? 'secret-app'}` });
    const { call, log, connections, remote } = await start(kind, { headers });
    const tokens = Array.from({ length: 50 }, (_, index) => `secret-${index}`);
    const seen = await Promise.all(
      tokens.map((token) => call('header', { name: 'authorization' }, { auth: { token } })),
    );
    expect(seen).toEqual(tokens.map((token) => `Bearer ${token}`));

    const injected = await failureOf(call('pid', {}, { auth: { token: 'secret\r\nx-admin: 1' } }));
    remote.kill();
    const lost = await failureOf(call('pid', {}, { auth: { token: tokens[0] } }));
    expect(
      [log.text(), injected.message, lost.message, JSON.stringify(connections.status())].join(),
    ).not.toContain('secret');
  });
});

it.each(['http v1', 'http v2', 'sse v1'])(
  'sends nothing on a socket that the server closed while the app was busy, over %s',
  async (kind) => {
    const { call, remote } = await start(kind);
    const pid = await call('pid');
    // From here on this runs in an I/O callback, as a route's code does.
    await stat('.');

    process.kill(Number(pid), 'SIGUSR2');
    const deadline = Date.now() + 20_000;
    while (!remote.journal.lines().includes('closed idle sockets') && Date.now() < deadline);
    expect(await call('write', { id: 'once' })).toBe('once');
    expect(remote.journal.lines().slice(1)).toEqual(['closed idle sockets', 'write once']);
  },
);

it('gives each concurrent caller its own question in a 2025 session', async () => {
  const { call } = await start('http v1');
  const names = ['ann', 'bo', 'cy'];
  expect(
    await Promise.all(
      names.map((name) => call('ask', {}, { onElicit: () => ({ action: 'accept', content: { name } }) })),
    ),
  ).toEqual(names);
});

it.each([
  ['modern', '2026-07-28'],
  ['legacy', '2025-11-25'],
])('can be pinned to the %s era', async (protocol, revision) => {
  expect((await start('stdio v2', { protocol })).connections.status().far.protocol).toBe(revision);
});
