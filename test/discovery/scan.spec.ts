import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Injectable, Module } from '@nestjs/common';
import { McpToolsModule } from 'nestjs-mcp-tools';
import { boot } from '../support/app.js';
import { folderWith } from '../support/cleanup.js';
import { textOf } from '../support/clients.js';
import { startNode, typescript } from '../support/processes.js';

const toolFile = (name, { exported = 'export', more = '' } = {}) => `
  import { EnableTool, Tool } from 'nestjs-mcp-tools';
  @EnableTool() ${exported} class Tools_${name} { @Tool() ${name}() { return '${name}'; } ${more} }`;
const BOMB = `throw new Error('loaded');`;

async function namesIn(...basePackages) {
  const { registry } = await boot({ basePackages });
  return registry.list().map(({ name }) => name);
}

describe('a scanned class that a module lists', () => {
  const moduleFile = (metadata, before = '') => `
    import { Module } from '@nestjs/common';
    import { Tools_seed } from './seed.js';
    ${before}
    @Module(${metadata}) export class DevModule {}`;
  const sourceWith = (files) =>
    folderWith({ 'shop.ts': toolFile('shop'), 'seed.ts': toolFile('seed'), ...files });

  it.each([
    ['in providers', moduleFile('{ providers: [Tools_seed] }')],
    ['in controllers', moduleFile('{ controllers: [Other, Tools_seed] }')],
    ['under a condition', moduleFile('{ providers: [...(isDev ? [Tools_seed] : [])] }')],
    ['as useClass', moduleFile("{ providers: [{ provide: 'seed', inject: [A], useClass: Tools_seed }] }")],
    ['through a constant', moduleFile('{ providers }', 'const providers: Provider[] = [Tools_seed];')],
    ["through another file's array", moduleFile('{ providers: [...devTools] }')],
    [
      'under another name',
      moduleFile('{ providers: [Seed] }', "import { Tools_seed as Seed } from './seed.js';"),
    ],
    [
      'in an object of its own',
      moduleFile('{ providers: [seed] }', 'const seed = { provide: 1, useClass: Tools_seed };'),
    ],
    [
      'with all of a barrel',
      moduleFile('{ providers: Object.values(all) }', "import * as all from './barrel.js';"),
    ],
    [
      'as a default export',
      `const seed_1 = __importDefault(require('./seed')); Module({ providers: [seed_1.default] });`,
    ],
    ['with no decorator', 'export const forDev = () => ({ module: Dev, providers: [Tools_seed] });'],
    [
      'as tsc writes it',
      'DevModule = __decorate([(0, common_1.Module)({ providers: [seed_1.Tools_seed] })], DevModule);',
    ],
  ])('%s is left out if the app lacks that module, which is not loaded', async (_how, text) => {
    const folder = sourceWith({
      'dev.ts': `${text}\n${BOMB}`,
      'barrel.ts': `export * from './seed.js';`,
      'index.ts': 'export const devTools = [Tools_seed];',
    });
    const { registry, log } = await boot({ basePackages: folder });
    expect(registry.list().map(({ name }) => name)).toEqual(['shop']);
    expect(log.text()).toContain(`Tools_seed is left out, because ${join(folder, 'dev.ts')} lists it`);
  });

  it.each([
    "{ providers: [{ provide: 'x', useFactory: (seed: Tools_seed) => seed, inject: [Tools_seed] }] }",
    "{ providers: [{ provide: 'x', useExisting: Tools_seed }], exports: [Tools_seed] }",
    "{ providers: [/* Tools_seed */ 'Tools_seed'] }",
  ])('is not one that a module only mentions: %s', async (metadata) => {
    expect(await namesIn(sourceWith({ 'dev.ts': moduleFile(metadata) }))).toEqual(['seed', 'shop']);
  });

  it('is not one that has the name of a class which a module lists', async () => {
    const folder = sourceWith({
      'other/seed.ts': 'export class Tools_seed {}',
      'other/dev.ts': moduleFile('{ providers: [Tools_seed] }'),
    });
    expect(await namesIn(folder)).toEqual(['seed', 'shop']);
  });

  it('is served if the app has the module, also where that lies outside basePackages', async () => {
    const folder = folderWith({
      'dev/tools/seed.ts': toolFile('seed'),
      'dev/dev.module.ts': moduleFile('{ providers: [Tools_seed] }').replace('./seed', './tools/seed'),
      'root.ts': `
        import { McpToolsModule } from 'nestjs-mcp-tools';
        export { DevModule } from './dev/dev.module.js';
        export const root = () => McpToolsModule.forRoot('./dev/tools');`,
    });
    const { root, DevModule } = await import(join(folder, 'root.ts'));
    expect((await boot({ root: root() })).registry.list()).toEqual([]);
    expect((await boot({ root: root(), modules: [DevModule] })).registry.list()).toMatchObject([
      { name: 'seed' },
    ]);
  });
});

describe('the scan', () => {
  it('takes folders and globs, and runs no file that declares no tool class', async () => {
    const folder = folderWith({
      'tools/deep/a.ts': toolFile('a'),
      'tools/helper.ts': `// @EnableTool() is only mentioned\nconst text = '@EnableTool()'; ${BOMB}`,
      'tools/a.spec.ts': toolFile('spec') + BOMB,
      'tools/a.e2e-spec.ts': toolFile('e2e') + BOMB,
      'tools/speed-test.ts': toolFile('speed'),
      'tools/a.d.ts': toolFile('declared'),
      'tools/node_modules/dep/index.ts': toolFile('dep') + BOMB,
      'features/x/tools/b.ts': toolFile('b'),
      'features/x/other/c.ts': toolFile('c'),
    });
    expect(await namesIn(join(folder, 'tools'), join(folder, 'features/*/tools'))).toEqual([
      'a',
      'b',
      'speed',
    ]);
    expect(await namesIn(join(folder, 'features/**/c.js'))).toEqual(['c']);
  });

  it('finds each tool once under an odd path, a symlink and a barrel file', async () => {
    const folder = folderWith(
      {
        'tools/a.ts': toolFile('a'),
        'tools/index.ts': `export * from './a.js';`,
        'shared/b.ts': toolFile('b'),
      },
      'é [x] (y) ',
    );
    symlinkSync(join(folder, 'shared'), join(folder, 'tools/linked'));
    expect(await namesIn(join(folder, 'tools'))).toEqual(['a', 'b']);
    expect(await namesIn(join(folder, 'tools'), join(folder, 'sh*'))).toEqual(['a', 'b']);
  });

  it.each([
    ['throws on load', toolFile('a') + BOMB, /could not load .*a\.ts: loaded/],
    [
      'does not export its class',
      toolFile('a', { exported: '' }),
      /a\.ts has an @EnableTool class that it does not export/,
    ],
  ])('names a file that %s', async (_fault, source, message) => {
    await expect(namesIn(folderWith({ 'a.ts': source }))).rejects.toThrow(message);
  });

  it('names the resolved path of an entry that matches nothing', async () => {
    await expect(namesIn('./tols')).rejects.toThrow(
      /"\.\/tols" matches no source file at .*test.support.tols/,
    );
  });

  it.each(['providers', 'controllers'])(
    'makes one instance of a class that a module has in its %s',
    async (list) => {
      const file = join(
        folderWith({
          'a.ts': toolFile('a', { more: 'static inits = 0; onModuleInit() { Tools_a.inits++; }' }),
        }),
        'a.ts',
      );
      const { Tools_a } = await import(file);
      @Module({ [list]: [Tools_a] })
      class Feature {}
      const { registry } = await boot({ basePackages: file, modules: [Feature] });
      expect(registry.list()).toHaveLength(1);
      expect(Tools_a.inits).toBe(1);
    },
  );

  it('serves a base class only through its heir, and warns of what it leaves out', async () => {
    const folder = folderWith({
      'a.ts': `${toolFile('a')}
        @EnableTool({ prefix: 'users' }) export class Users extends Tools_a {}
        export class Stray { @Tool() stray() {} }`,
    });
    const { registry, log } = await boot({ basePackages: folder });
    expect(registry.list().map(({ name }) => name)).toEqual(['users_a']);
    expect(log.text()).toContain('warn Tools_a is not served itself, since Users extends it');
    expect(log.text()).toMatch(/warn Stray .* has @Tool methods that nothing registers/);

    const { Tools_a } = await import(join(folder, 'a.ts'));
    expect((await boot({ basePackages: folder, providers: [Tools_a] })).registry.list()).toHaveLength(2);
  });

  it('injects from the calling module and from imports, and respects overrideProvider', async () => {
    const folder = folderWith({
      'a.ts': `import { Inject } from '@nestjs/common';
        ${toolFile('a', { more: `@Inject('own') own; @Inject('extra') extra; @Tool() both() { return this.own + this.extra.word; }` })}`,
    });
    @Injectable()
    class Extra {
      word = 'b';
    }
    @Module({ providers: [{ provide: 'extra', useClass: Extra }], exports: ['extra'] })
    class ExtraModule {}
    const options = () => ({
      root: McpToolsModule.forRoot({ basePackages: folder, imports: [ExtraModule] }),
      providers: [{ provide: 'own', useValue: 'a' }],
    });
    expect(textOf(await (await boot(options())).registry.call('both'))).toBe('ab');

    const { Tools_a } = await import(join(folder, 'a.ts'));
    const override = (builder) => builder.overrideProvider(Tools_a).useValue({ both: () => 'fake' });
    expect(textOf(await (await boot({ ...options(), override })).registry.call('both'))).toBe('fake');
  });

  it("scans the caller's folder by default, and never loads the entry file", async () => {
    const folder = folderWith({
      'a.ts': toolFile('a'),
      'app.module.ts': `import { Module } from '@nestjs/common'; import { McpToolsModule } from 'nestjs-mcp-tools';
        @Module({ imports: [McpToolsModule.forRoot()] }) export class AppModule {}`,
      'main.ts': `// Classes with @EnableTool() are found by the scan.
        import { NestFactory } from '@nestjs/core'; import { AppModule } from './app.module.js';
        await NestFactory.createApplicationContext(AppModule);`,
    });
    const app = startNode(typescript(join(folder, 'main.ts')));
    expect(await app.exited).toBe(0);
    expect(app.stdout).toContain('Local tools: a\n');
  });

  it('loads nothing until the app boots', async () => {
    const loaded = [];
    const load = (file) => (loaded.push(file), import(file));
    const root = McpToolsModule.forRoot({ basePackages: folderWith({ 'a.ts': toolFile('a') }), load });
    await new Promise(setImmediate);
    expect(loaded).toEqual([]);
    await boot({ root });
    expect(loaded).toHaveLength(1);
  });

  it('uses the load option', async () => {
    const folder = folderWith({ 'a.ts': toolFile('a'), 'b.ts': toolFile('b') });
    const { registry } = await boot({
      basePackages: join(folder, 'a'),
      load: () => import(join(folder, 'b.ts')),
    });
    expect(registry.list().map(({ name }) => name)).toEqual(['b']);
  });
});
