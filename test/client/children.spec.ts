import { join } from 'node:path';
import { boot } from '../support/app.js';
import { afterTest, folderWith, ROOT } from '../support/cleanup.js';
import { textOf } from '../support/clients.js';
import { isAlive, startNode } from '../support/processes.js';
import { newJournal, REMOTE } from '../support/remotes.js';
import { failureOf, until } from '../support/waiting.js';

const patient = { connectTimeoutMs: 20_000 };
const reference = (name, ...args) => ({
  ...patient,
  command: process.execPath,
  args: [join(ROOT, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
});

/** Behind a shell, and deaf to both the end of stdin and SIGTERM. */
function stubborn(journal) {
  return {
    ...patient,
    command: 'sh',
    args: ['-c', '"$0" "$1" stdio v1; true', process.execPath, REMOTE],
    env: { ...journal.env, STUBBORN: '1' },
  };
}

describe('a child', () => {
  it('is gone after close, with all that it started', async () => {
    const journal = newJournal();
    const { moduleRef } = await boot({ mcpServers: { far: stubborn(journal) } });
    expect(journal.pids().map(isAlive)).toEqual([true]);
    await moduleRef.close();
    expect(journal.pids().map(isAlive)).toEqual([false]);
  });

  it('is gone after a required server has stopped the boot', async () => {
    const journal = newJournal();
    const transport = () => until(() => journal.pids().length).then(() => Promise.reject(new Error('down')));
    await expect(
      boot({ mcpServers: { far: stubborn(journal), vital: { ...patient, transport, required: true } } }),
    ).rejects.toThrow(/"vital"/);
    expect(journal.pids().map(isAlive)).toEqual([false]);
  });

  it.each([
    ['a later onModuleInit throws', `throw new Error('no')`],
    ['the app is killed', `process.kill(process.pid, 'SIGKILL')`],
  ])('is gone when %s', async (_fate, code) => {
    const journal = newJournal();
    const folder = folderWith({
      'main.js': `import { NestFactory } from '@nestjs/core'; import { McpToolsModule } from 'nestjs-mcp-tools';
        const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers: { far: ${JSON.stringify(stubborn(journal))} } })];
        await NestFactory.createApplicationContext({ module: class App { onModuleInit() { ${code} } }, imports });`,
    });
    expect(await startNode([join(folder, 'main.js')]).exited).not.toBe(0);
    expect(journal.pids()).toHaveLength(1);
    await until(() => !journal.pids().some(isAlive));
  });

  it("gets PATH and its own env, and none of the app's secrets", async () => {
    process.env.APP_SECRET = 'hunter2';
    afterTest(() => delete process.env.APP_SECRET);
    const { registry } = await boot({
      mcpServers: {
        far: { ...patient, command: 'node', args: [REMOTE, 'stdio', 'v2'], env: { OWN: '$(echo a) b' } },
      },
    });
    const read = async (name) => textOf(await registry.call('far__env', { name }));
    expect([await read('PATH'), await read('OWN'), await read('APP_SECRET')]).toEqual([
      process.env.PATH,
      '$(echo a) b',
      'undefined',
    ]);
  });

  it.each([
    [{ command: 'no-such-command' }, /ENOENT.*"no-such-command"/],
    [{ command: 'node', cwd: '/no/such/folder' }, /cwd, "\/no\/such\/folder", does not exist/],
    [
      {
        command: 'node',
        args: ['-e', 'console.error("bad key", process.env.KEY); process.exit(4)'],
        env: { KEY: 'hunter2hunter2' },
      },
      /exit code 4.*bad key \[env\]/,
    ],
  ])('that cannot start says why, and only in the cause (%#)', async (entry, why) => {
    await expect(boot({ mcpServers: { far: { ...patient, ...entry, required: true } } })).rejects.toThrow(
      why,
    );
    const { registry } = await boot({ mcpServers: { far: { ...patient, ...entry } } });
    const { code, message, cause } = await failureOf(registry.call('far__t'));
    expect([code, cause.message, message]).toEqual([
      'UNAVAILABLE',
      expect.stringMatching(why),
      expect.not.stringMatching(why),
    ]);
  });
});

it('the reference servers work through the registry', async () => {
  const folder = folderWith({ 'a.txt': 'données' });
  const memory = { ...reference('memory'), env: { MEMORY_FILE_PATH: join(folder, 'memory.jsonl') } };
  const { registry, log } = await boot({
    mcpServers: { all: reference('everything'), files: reference('filesystem', folder), memory },
  });
  expect(log.text()).not.toMatch(/^warn/m);

  expect(textOf(await registry.call('files__read_text_file', { path: join(folder, 'a.txt') }))).toBe(
    'données',
  );
  expect(
    (await failureOf(registry.call('files__read_text_file', { path: join(folder, 'b.txt') }))).code,
  ).toBe('MCP_TOOL_ERROR');
  await registry.call('memory__create_entities', {
    entities: [{ name: 'Ann', entityType: 'person', observations: [] }],
  });
  expect((await registry.call('memory__read_graph')).structuredContent.entities).toMatchObject([
    { name: 'Ann' },
  ]);
  expect((await registry.call('all__get-tiny-image')).content.map(({ type }) => type)).toContain('image');
  const steps = [];
  await registry.call(
    'all__trigger-long-running-operation',
    { duration: 0.1, steps: 2 },
    { onProgress: ({ progress }) => steps.push(progress) },
  );
  expect(steps).toEqual([1, 2]);
});
