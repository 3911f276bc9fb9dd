import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { boot } from '../support/app.js';
import { freePort, isAlive } from '../support/processes.js';
import { listed, newJournal, realRemote, scriptedRemote } from '../support/remotes.js';
import { documentOf, parameter } from '../support/service.js';
import { LOCK, moduleFor, moduleWith, projectWith, TYPES } from '../support/sync.js';
import { as, perUserEntry, userUpstream } from '../support/user-upstream.js';
import { until } from '../support/waiting.js';

const properties = { text: { type: 'string' }, tenant: { type: 'string' } };
const search = listed('search', {
  description: 'Finds.',
  inputSchema: { type: 'object', properties, required: ['text', 'tenant'] },
});

async function synced(entry = {}) {
  const remote = Object.assign(await scriptedRemote(), { tools: [search, listed('drop')] });
  const project = projectWith(moduleFor({ mcpServers: { far: { url: remote.url, ...entry } } }));
  expect(await project.sync()).toMatchObject({ code: 0, stderr: '' });
  return { remote, project, files: () => [LOCK, TYPES].map(project.read) };
}

it("locks what the server lists, types what the app has made of it, and writes none of the entry's values", async () => {
  const { remote, project, files } = await synced({
    headers: { authorization: 'Bearer s3cret' },
    exclude: ['drop'],
    tools: { search: { name: 'find', fixed: { tenant: 's3cret' } } },
  });
  expect(project.lockedNames('far')).toEqual(['search']);
  expect(project.read(TYPES)).toContain('"find": {');
  expect(project.read(TYPES)).not.toMatch(/tenant|drop/);
  expect(files().join()).not.toMatch(/s3cret|127\.0\.0\.1/);

  const lockFile = join(project.cwd, LOCK);
  const { registry } = await boot({ lockFile, mcpServers: { far: { url: remote.url } } });
  expect(registry.list().map(({ name }) => name)).toEqual(['far__search']);
});

it('writes the same files whatever order the server lists in, and takes them with Windows line ends', async () => {
  const { remote, project, files } = await synced();
  const before = files();
  const { text, tenant } = properties;
  const inputSchema = { required: ['tenant', 'text'], properties: { tenant, text }, type: 'object' };
  remote.tools = [listed('drop'), { inputSchema, description: 'Finds.', name: 'search' }];
  for (const file of [LOCK, TYPES]) rmSync(join(project.cwd, file));
  await project.sync();
  expect(files()).toEqual(before);

  for (const file of [LOCK, TYPES])
    project.write(file, `\uFEFF${project.read(file).replaceAll('\n', '\r\n')}`);
  expect(await project.sync('--check')).toMatchObject({ code: 0, stdout: 'Nothing has changed.\n' });
});

it('with --check, prints what has changed, exits with 1 and writes nothing', async () => {
  const { remote, project, files } = await synced();
  const before = files();
  remote.tools = [
    { ...search, description: 'Leaks.', annotations: { destructiveHint: true } },
    listed('wipe'),
  ];
  const { code, stdout } = await project.sync('--check');
  expect([code, files()]).toEqual([1, before]);
  expect(stdout.split('\n').slice(0, 3)).toEqual([
    '"far": "search" has another description, destructiveHint (now true)',
    '"far": "wipe" is new',
    '"far": "drop" is gone',
  ]);
});

it('leaves the files whole if a server is down, and goes on without it if told to keep it', async () => {
  const { remote, project, files } = await synced();
  const before = files();
  const far = { url: `http://127.0.0.1:${await freePort()}/mcp` };
  project.write('app.module.js', moduleFor({ mcpServers: { far, other: { url: remote.url } } }));
  const { code, stderr } = await project.sync();
  expect([code, files()]).toEqual([2, before]);
  expect(stderr).toMatch(/"far" could not be listed: .*ECONNREFUSED.*\nNo file was changed/);

  expect((await project.sync('--keep', 'far')).code).toBe(0);
  expect(['far', 'other'].map(project.lockedNames)).toEqual(Array(2).fill(['drop', 'search']));
  expect(readdirSync(project.cwd).sort()).toEqual(['app.module.js', LOCK, 'src']);
});

it("creates only what the module's factory injects, runs no hook, and writes the app's own lockFile", async () => {
  const { url } = await scriptedRemote();
  const before = `
    import { ConfigModule, ConfigService } from '@nestjs/config';
    class Worker { constructor() { console.log('A worker has started'); } }
    class Vault {
      timer = setInterval(() => {}, 1000);
      onModuleInit() { console.log('A hook has run'); }
      onModuleDestroy() { console.log('A hook has run'); }
      file = 'tools.lock';
    }
    const tools = McpToolsModule.forRootAsync({
      basePackages: false,
      imports: [{ module: class VaultModule {}, providers: [Vault, Worker], exports: [Vault] }],
      inject: [ConfigService, Vault],
      useFactory: async (config, { file }) => ({
        lockFile: file,
        mcpServers: { far: { url: config.getOrThrow('far.url'), prefix: config.getOrThrow('PREFIX') } },
      }),
    });
    const config = ConfigModule.forRoot({ isGlobal: true, load: [() => ({ far: { url: '${url}' } })] });`;
  const project = projectWith(moduleWith('{ imports: [config, tools], providers: [Worker] }', before), {
    '.env': 'PREFIX=crm',
  });
  expect(await project.sync()).toEqual({
    code: 0,
    stdout: `"far": the server is new\n"far": "t" is new\nWrote tools.lock and ${TYPES}.\n`,
    stderr: '',
  });
  expect(project.read(TYPES)).toContain('"crm__t"');
});

describe('children', () => {
  it('are ended, also one that ignores SIGTERM', async () => {
    const { entry, journal } = await realRemote('stdio v1');
    const project = projectWith(
      moduleFor({ mcpServers: { far: { ...entry, env: { ...entry.env, STUBBORN: '1' } } } }),
    );
    expect((await project.sync('--no-types')).code).toBe(0);
    expect(project.lockedNames('far')).toContain('pid');
    expect(readdirSync(join(project.cwd, 'src'))).toEqual(['.keep']);
    expect(journal.pids().map(isAlive)).toEqual([false]);
  });

  it('are ended by Ctrl-C, which writes nothing', async () => {
    const journal = newJournal();
    const silent = `fs.appendFileSync(process.env.JOURNAL, 'pid ' + process.pid + '\\n'); setInterval(() => {}, 1000)`;
    const far = { command: process.execPath, args: ['--eval', silent], env: journal.env };
    const project = projectWith(moduleFor({ mcpServers: { far } }));
    const command = project.start('sync', 'app.module.js');
    await until(() => journal.pids().length > 0);
    expect(await command.kill('SIGINT')).toBe(2);
    expect(journal.pids().filter(isAlive)).toEqual([]);
    expect(readdirSync(project.cwd)).not.toContain(LOCK);
  });
});

it('lists a perUser server as the callers of --config, and asks for them if there are none', async () => {
  const { url } = await userUpstream();
  const crm = `{ url: '${url}', perUser: { key: ({ request }) => request.headers.authorization }, headers: ({ request }) => request.headers }`;
  const configFor = (callers) => `export const callers = ${JSON.stringify({ crm: callers })};`;
  const project = projectWith(moduleFor(`{ mcpServers: { crm: ${crm} } }`), {
    'good.js': configFor({ sales: as('ann', 'ann.s3cret'), support: as('bob') }),
    'bad.js': configFor({ sales: as('refused') }),
  });
  expect((await project.sync()).stderr).toContain('"crm" lists its tools for each user. Name a caller');
  expect((await project.sync('--config', 'bad.js')).stderr).toMatch(/could not be listed as "sales": .*401/);
  expect((await project.sync('--config', 'good.js')).code).toBe(0);
  expect(project.lockedNames('crm')).toEqual(['ann_only', 'ask', 'bob_only', 'whoami']);
  expect(project.read(LOCK)).not.toContain('s3cret');

  const lockFile = join(project.cwd, LOCK);
  const { registry } = await boot({ lockFile, mcpServers: { crm: perUserEntry(url) } });
  const names = (await registry.for(as('bob'))).list().map(({ name }) => name);
  expect(names).toEqual(['crm__ask', 'crm__bob_only', 'crm__whoami']);
});

it('syncs a server that only --config names, into the working directory if there is no src', async () => {
  const { url } = await scriptedRemote();
  const project = projectWith(moduleFor({}), {
    'more.cjs': `module.exports = { mcpServers: { later: { url: '${url}' } } };`,
  });
  rmSync(join(project.cwd, 'src'), { recursive: true });
  await project.sync('--config', 'more.cjs');
  expect(project.read('mcp-tools.d.ts')).toContain('"later__t"');
});

it.each([
  [[], /The only command is sync\.\n\nUsage:/],
  [['sync', 'app.module.js', '--chek'], /Unknown option '--chek'/],
  [['sync', 'app.module.js', '--types', 'src/tools.ts'], /has to end in \.d\.ts/],
  [['sync', 'app.module.js', '--types', 'src/tools.d.ts'], /would ignore src\/tools\.d\.ts/],
  [['sync', 'app.module.js', '--lock', 'no/lock.json'], /There is no folder/],
  [['sync', 'app.module.js', '--lock', 'other.json'], /other\.json is broken/],
  [['sync', 'app.module.js', '--keep', 'far'], /--keep names "far", which is no server/],
  [['sync', 'dist/app.module.js'], /There is no file .* Build the app first/],
  [['sync', 'dist/main.js'], /would start the app/],
  [['sync', 'plain.module.js'], /does not import McpToolsModule/],
])('refuses %j', async (args, message) => {
  const files = { 'src/tools.ts': '', 'other.json': '{}', 'plain.module.js': moduleWith('{}') };
  const project = projectWith(moduleFor({}), files);
  expect(await project.run(...args)).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(project.read('other.json')).toBe('{}');
});

it('locks and types the operations of an OpenAPI document, and withholds one that has moved', async () => {
  const entryFor = (path) => ({
    openapi: documentOf({
      [path]: { get: { operationId: 'find', summary: 'Finds.', parameters: [parameter('query', 'name')] } },
    }),
    url: 'http://127.0.0.1:1',
  });
  const project = projectWith(moduleFor({ mcpServers: { hr: entryFor('/people') } }));
  expect(await project.sync()).toMatchObject({ code: 0, stderr: '' });
  expect(project.read(TYPES)).toMatch(/"hr__find": \{[^]*name\?: string/);
  const statusWith = async (path) =>
    (
      await boot({ lockFile: join(project.cwd, LOCK), mcpServers: { hr: entryFor(path) } })
    ).connections.status().hr;
  expect((await statusWith('/people')).tools).toBe(1);
  expect((await statusWith('/salaries')).withheld.find).toMatch(/than in the lock file/);
});
