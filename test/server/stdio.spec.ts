import { connect, requestOf, textOf } from '../support/clients.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { startNode } from '../support/processes.js';

const APP = [await precompiledFixture('stdio-app.ts')];

const line = (id, text) =>
  `${JSON.stringify(requestOf('modern', 'tools/call', { name: 'noisy', arguments: { text } }, { id }).body)}\n`;

describe('bootstrapStdio', () => {
  it('keeps stdout for the protocol, outlives bad lines, and shuts down when stdin ends', async () => {
    const app = startNode(APP);
    app.child.stdin.end(`{broken\n${line(1, 'x'.repeat(20_000))}${line(2, '茶🍵')}`);
    expect(await app.exited).toBe(0);
    expect(
      app.stdout
        .trimEnd()
        .split('\n')
        .map((text) => JSON.parse(text)),
    ).toMatchObject([
      { id: null, error: { code: -32700 } },
      { id: 1, error: { message: expect.stringContaining('too large') } },
      { id: 2, result: { content: [{ text: '茶🍵' }] } },
    ]);
    for (const text of ['from the logger', 'from the console', 'from a bare write', 'shut down'])
      expect(app.stderr).toContain(text);
  });

  it('sends the whole of a large result before a signal ends it', async () => {
    const app = startNode(APP);
    app.child.stdin.write(`${JSON.stringify(requestOf('modern', 'tools/call', { name: 'last' }).body)}\n`);
    expect(await app.exited).toBe('SIGTERM');
    expect(textOf(JSON.parse(app.stdout).result)).toHaveLength(3_000_000);
  });

  it.each([
    ['ann', 'ann'],
    ['bo', 'Forbidden resource'],
  ])('runs the guards on the given request (%s)', async (user, answer) => {
    expect(textOf(await (await connect('v1', [...APP, user])).call('guarded'))).toBe(answer);
  });
});
